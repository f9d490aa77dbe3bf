import java.io.IOException;
import java.io.Writer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.StringJoiner;
import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.api.connector.sink2.SinkWriter;
import org.apache.flink.api.connector.sink2.WriterInitContext;
import org.apache.flink.api.java.tuple.Tuple;

/** Where the results of a query go. */
final class NexmarkSinks {
    /** Counts them. */
    static class Discard implements Sink<Tuple> {
        void take(Tuple row) throws IOException {}

        public SinkWriter<Tuple> createWriter(WriterInitContext context) {
            return new SinkWriter<>() {
                private long rows;

                public void write(Tuple row, Context at) throws IOException {
                    rows++;
                    take(row);
                }

                public void flush(boolean end) {
                    if (end) NexmarkRun.current.ended(rows);
                }

                public void close() {}
            };
        }
    }

    /** Also writes them to one file, with no header and with times in milliseconds. */
    static final class Csv extends Discard implements AutoCloseable {
        // Static, because each task gets a copy of the sink.
        private static Writer file;

        Csv(Path path) throws IOException {
            file = Files.newBufferedWriter(path);
        }

        void take(Tuple row) throws IOException {
            var line = new StringJoiner(",", "", "\n");
            for (int field = 0; field < row.getArity(); field++) line.add(row.getField(field).toString());
            file.write(line.toString());
        }

        public void close() throws IOException {
            file.close();
        }
    }
}
