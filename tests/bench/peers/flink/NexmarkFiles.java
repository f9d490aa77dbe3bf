import java.io.File;
import java.io.IOException;
import java.io.Serializable;
import java.time.Duration;
import java.util.Arrays;
import org.apache.flink.api.common.eventtime.SerializableTimestampAssigner;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.file.src.FileSource;
import org.apache.flink.connector.file.src.reader.SimpleStreamFormat;
import org.apache.flink.core.fs.FSDataInputStream;
import org.apache.flink.core.fs.Path;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** Makes sources of the files in a folder that nexmark-events wrote. */
final class NexmarkFiles {
    private static final Duration LAG = Duration.ofSeconds(4);

    interface Parser<T> extends Serializable {
        T parse(NexmarkRow row);
    }

    private final StreamExecutionEnvironment env;
    private final File folder;
    private int count;

    NexmarkFiles(StreamExecutionEnvironment env, String folder) {
        this.env = env;
        this.folder = new File(folder);
    }

    /** How many files the sources so far will open. */
    int count() {
        return count;
    }

    /** For a query with no use for event time, which then need not pay for it. */
    <T> DataStream<T> read(String kind, TypeInformation<T> type, Parser<T> parser) {
        return source(kind, new Format<>(type, parser), WatermarkStrategy.noWatermarks());
    }

    /** With a watermark for each file. */
    <T> DataStream<T> read(String kind, TypeInformation<T> type, Parser<T> parser, SerializableTimestampAssigner<T> time) {
        var watermarks = WatermarkStrategy.<T>forBoundedOutOfOrderness(LAG).withTimestampAssigner(time);
        return source(kind, new Format<>(type, parser), watermarks);
    }

    private <T> DataStream<T> source(String kind, Format<T> format, WatermarkStrategy<T> watermarks) {
        File[] files = folder.listFiles((parent, name) -> name.startsWith(kind + "-"));
        if (files == null || files.length == 0) throw new IllegalArgumentException(folder + " has no " + kind);
        count += files.length;
        Path[] paths = Arrays.stream(files).map(Path::fromLocalFile).toArray(Path[]::new);
        // A task reads its files in turn, so even on one core each file needs a task of its own.
        return env.fromSource(FileSource.forRecordStreamFormat(format, paths).build(), watermarks, kind)
            .setParallelism(Math.max(env.getParallelism(), files.length));
    }

    private static final class Format<T> extends SimpleStreamFormat<T> {
        private final TypeInformation<T> type;
        private final Parser<T> parser;

        Format(TypeInformation<T> type, Parser<T> parser) {
            this.type = type;
            this.parser = parser;
        }

        public TypeInformation<T> getProducedType() {
            return type;
        }

        public Reader<T> createReader(Configuration config, FSDataInputStream stream) throws IOException {
            NexmarkRun.current.opened();
            var row = new NexmarkRow(stream);
            row.next(); // The header.
            return new Reader<>() {
                public T read() throws IOException { return row.next() ? parser.parse(row) : null; }
                public void close() throws IOException { stream.close(); }
            };
        }
    }
}
