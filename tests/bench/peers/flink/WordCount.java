import java.io.IOException;
import java.nio.file.Files;
import java.time.Duration;
import org.apache.flink.api.common.functions.FlatMapFunction;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.api.connector.sink2.SinkWriter;
import org.apache.flink.api.connector.sink2.WriterInitContext;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.configuration.CheckpointingOptions;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.JobManagerOptions;
import org.apache.flink.configuration.MemorySize;
import org.apache.flink.configuration.PipelineOptions;
import org.apache.flink.configuration.RestOptions;
import org.apache.flink.configuration.RestartStrategyOptions;
import org.apache.flink.configuration.StateBackendOptions;
import org.apache.flink.configuration.TaskManagerOptions;
import org.apache.flink.state.rocksdb.RocksDBConfigurableOptions;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.Collector;

/**
 * Usage: WordCount TEXT PASSES heap|rocksdb|two|volatile. Chained operators and object reuse. All but
 * the last take a checkpoint a second. `two` has two task managers, which talk over TCP but share a JVM.
 */
public class WordCount {
    static class Split implements FlatMapFunction<Long, String> {
        public void flatMap(Long number, Collector<String> out) {
            Tally.split(Tally.lines.get((int) (number % Tally.lines.size())), out::collect);
        }
    }

    static class Count extends RichMapFunction<String, Tuple2<String, Long>> {
        private transient ValueState<Long> seen;
        private final Tuple2<String, Long> out = new Tuple2<>();

        public void open(OpenContext context) {
            seen = getRuntimeContext().getState(new ValueStateDescriptor<>("count", Types.LONG));
        }

        public Tuple2<String, Long> map(String word) throws Exception {
            Long before = seen.value();
            out.setFields(word, before == null ? 1 : before + 1);
            seen.update(out.f1);
            return out;
        }
    }

    static class Discard implements Sink<Tuple2<String, Long>> {
        public SinkWriter<Tuple2<String, Long>> createWriter(WriterInitContext context) {
            Tally.Share share = new Tally.Share();
            return new SinkWriter<>() {
                public void write(Tuple2<String, Long> tuple, Context at) { share.add(tuple.f1); }
                public void flush(boolean end) { share.flush(); }
                public void close() {}
            };
        }
    }

    static Configuration configure(String variant) throws IOException {
        Configuration config = new Configuration()
            .set(PipelineOptions.OBJECT_REUSE, true)
            // A restart would replay words into the tally; a failure has to end the run instead.
            .set(RestartStrategyOptions.RESTART_STRATEGY, "none")
            .set(RestOptions.BIND_ADDRESS, "127.0.0.1")
            .set(JobManagerOptions.BIND_HOST, "127.0.0.1")
            .set(TaskManagerOptions.BIND_HOST, "127.0.0.1");
        if (!variant.equals("volatile")) {
            config.set(CheckpointingOptions.CHECKPOINTING_INTERVAL, Duration.ofSeconds(1))
                .set(CheckpointingOptions.CHECKPOINTS_DIRECTORY, Files.createTempDirectory("flink").toUri().toString());
        }
        if (variant.equals("two")) {
            config.set(TaskManagerOptions.MINI_CLUSTER_NUM_TASK_MANAGERS, 2)
                .set(TaskManagerOptions.NUM_TASK_SLOTS, (Runtime.getRuntime().availableProcessors() + 1) / 2);
        }
        if (variant.equals("rocksdb")) {
            config.set(StateBackendOptions.STATE_BACKEND, "rocksdb")
                .set(CheckpointingOptions.INCREMENTAL_CHECKPOINTS, true)
                // Room to cache all of the state, which the local default of 128 MB does not give.
                .set(TaskManagerOptions.MANAGED_MEMORY_SIZE, MemorySize.ofMebiBytes(1024))
                .set(RocksDBConfigurableOptions.USE_BLOOM_FILTER, true);
        }
        return config;
    }

    public static void main(String[] args) throws Exception {
        Tally.load(args[0], args[1]);
        int cores = Runtime.getRuntime().availableProcessors();
        var env = StreamExecutionEnvironment.createLocalEnvironment(cores, configure(args[2]));
        env.fromSequence(0, (long) Tally.lines.size() * Tally.passes - 1)
            .flatMap(new Split())
            .keyBy(word -> word, Types.STRING)
            .map(new Count())
            .sinkTo(new Discard());
        env.execute();
        Tally.report();
    }
}
