import java.nio.file.Files;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.locks.LockSupport;
import org.apache.flink.api.common.JobID;
import org.apache.flink.api.common.functions.MapFunction;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.api.connector.sink2.SinkWriter;
import org.apache.flink.api.connector.sink2.WriterInitContext;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.core.execution.SavepointFormatType;
import org.apache.flink.runtime.jobgraph.JobGraph;
import org.apache.flink.runtime.jobgraph.SavepointRestoreSettings;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/**
 * Usage: Restart KEYS TIMES. Counts keys at half of full load, and times the gap at the sink when the job is
 * stopped with a savepoint and started again from it. The cluster stays up, and no client has to start.
 */
public class Restart {
    private static final int PARALLELISM = 2;
    private static volatile double rate = 1e12;
    private static volatile long keys, counted, lastNanos, longestNanos;

    /** Makes each number a key, and holds its share of the rate. */
    static class Pace implements MapFunction<Long, String> {
        private long sent, due;

        public String map(Long number) {
            if (++sent % 1024 == 0) {
                long now = System.nanoTime();
                due = Math.max(due + (long) (1024e9 * PARALLELISM / rate), now - 10_000_000);
                LockSupport.parkNanos(due - now);
            }
            return Long.toString(number % keys);
        }
    }

    static class Gaps implements Sink<Tuple2<String, Long>> {
        public SinkWriter<Tuple2<String, Long>> createWriter(WriterInitContext context) {
            return new SinkWriter<>() {
                private long seen;

                public void write(Tuple2<String, Long> tuple, Context at) { if (seen++ % 64 == 0) look(); }
                public void flush(boolean end) {}
                public void close() {}
            };
        }
    }

    private static synchronized void look() {
        long now = System.nanoTime();
        if (lastNanos != 0) longestNanos = Math.max(longestNanos, now - lastNanos);
        lastNanos = now;
        counted += 64;
    }

    private static JobGraph job(Configuration config) {
        var env = StreamExecutionEnvironment.createLocalEnvironment(PARALLELISM, config);
        env.fromSequence(0, 1L << 60).uid("numbers")
            .map(new Pace())
            .keyBy(word -> word, Types.STRING)
            .map(new WordCount.Count()).uid("count")
            .sinkTo(new Gaps());
        return env.getStreamGraph().getJobGraph();
    }

    private static void awaitTuples(long more) throws InterruptedException {
        for (long wanted = counted + more; counted < wanted; ) Thread.sleep(10);
    }

    public static void main(String[] args) throws Exception {
        var results = System.out;
        System.setOut(System.err);
        keys = Long.parseLong(args[0]);
        Configuration config = WordCount.configure("heap");
        var settings = new MiniClusterConfiguration.Builder().withRandomPorts();
        var cluster = new MiniCluster(settings.setConfiguration(config).setNumSlotsPerTaskManager(PARALLELISM).build());
        cluster.start();
        JobID running = cluster.submitJob(job(config)).get().getJobID();
        awaitTuples(6 * keys);
        long first = counted;
        Thread.sleep(5000);
        rate = (counted - first) / 5.0 / 2;

        List<Double> gaps = new ArrayList<>();
        for (int time = 0; time < Integer.parseInt(args[1]); time++) {
            JobGraph next = job(config);
            String folder = Files.createTempDirectory("savepoint").toUri().toString();
            Thread.sleep(2000);
            longestNanos = 0;
            String savepoint = cluster.stopWithSavepoint(running, folder, false, SavepointFormatType.NATIVE).get();
            next.setSavepointRestoreSettings(SavepointRestoreSettings.forPath(savepoint, false));
            running = cluster.submitJob(next).get().getJobID();
            awaitTuples(10_000);
            gaps.add(longestNanos / 1e6);
        }
        results.println("{\"rate\": " + rate + ", \"gaps\": " + gaps + "}");
        Runtime.getRuntime().halt(0);
    }
}
