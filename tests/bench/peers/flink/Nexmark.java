import java.nio.file.Path;
import java.time.Duration;
import java.util.Locale;
import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.api.java.tuple.Tuple;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.ExecutionOptions;
import org.apache.flink.configuration.PipelineOptions;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/**
 * Usage: Nexmark QUERY FOLDER [ROWS]. Runs a query until the JVM is warm and then once more, and prints
 * that run's seconds and count of results. With ROWS it runs once, and writes the results to that file.
 */
public class Nexmark {
    // One run is not enough for the short queries: their second can take half as long again as their third.
    private static final Duration WARMING = Duration.ofSeconds(10);

    public static void main(String[] args) throws Exception {
        if (args.length > 2) {
            try (var sink = new NexmarkSinks.Csv(Path.of(args[2]))) {
                run(args[0], args[1], sink);
            }
        } else {
            long started = System.nanoTime();
            do {
                run(args[0], args[1], new NexmarkSinks.Discard());
            } while (System.nanoTime() - started < WARMING.toNanos());
            // Their garbage is not the timed run's to collect.
            System.gc();
            run(args[0], args[1], new NexmarkSinks.Discard());
        }
        var run = NexmarkRun.current;
        System.out.println(String.format(Locale.ROOT, "{\"rows\": %d, \"seconds\": %.6f}", run.rows(), run.seconds()));
    }

    @SuppressWarnings("unchecked")
    private static void run(String query, String folder, Sink<Tuple> sink) throws Exception {
        Configuration config = WordCount.configure("heap")
            // Fails the job if any type would go through Kryo.
            .set(PipelineOptions.GENERIC_TYPES, false)
            // The files hold minutes of event time for each second of reading. With the defaults of
            // 200 and 100 ms, windows and joins would keep that much more state.
            .set(PipelineOptions.AUTO_WATERMARK_INTERVAL, Duration.ofMillis(5))
            .set(ExecutionOptions.BUFFER_TIMEOUT, Duration.ofMillis(5));
        var env = StreamExecutionEnvironment.createLocalEnvironment(Runtime.getRuntime().availableProcessors(), config);
        var files = new NexmarkFiles(env, folder);
        var results = (DataStream<Tuple>) NexmarkQueries.named(query, files);
        results.sinkTo(sink);
        NexmarkRun.current = new NexmarkRun(files.count());
        env.execute(query);
    }
}
