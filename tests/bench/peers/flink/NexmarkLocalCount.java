import java.util.HashMap;
import java.util.Map;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.api.watermark.Watermark;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;

/**
 * Turns (key, time) into (key, count) for each slice of time, ahead of the shuffle. It is the local
 * half of the local-global aggregation that Flink SQL plans for a sliding window.
 */
final class NexmarkLocalCount extends AbstractStreamOperator<Tuple2<Long, Long>>
        implements OneInputStreamOperator<Tuple2<Long, Long>, Tuple2<Long, Long>> {
    private final long sliceMs;
    private final Map<Long, long[]> counts = new HashMap<>();
    private long start;

    NexmarkLocalCount(long sliceMs) {
        this.sliceMs = sliceMs;
    }

    public void processElement(StreamRecord<Tuple2<Long, Long>> record) {
        long at = record.getTimestamp();
        if (at < start || at >= start + sliceMs) {
            flush();
            start = at - at % sliceMs;
        }
        counts.computeIfAbsent(record.getValue().f0, key -> new long[1])[0]++;
    }

    public void processWatermark(Watermark mark) throws Exception {
        if (mark.getTimestamp() >= start) flush();
        super.processWatermark(mark);
    }

    /** Leaves nothing for a checkpoint to save. */
    public void prepareSnapshotPreBarrier(long checkpoint) {
        flush();
    }

    private void flush() {
        counts.forEach((key, count) -> output.collect(new StreamRecord<>(Tuple2.of(key, count[0]), start)));
        counts.clear();
    }
}
