import java.io.Serializable;
import org.apache.flink.api.common.functions.FilterFunction;

/**
 * Passes only the records that equal or beat the best that this task has seen in their window, so
 * that few are shuffled to the task that takes the window's maximum.
 */
final class NexmarkLeaders<T> implements FilterFunction<T> {
    interface Field<T> extends Serializable {
        long of(T record);
    }

    private final Field<T> window, value;
    // Not saved: to forget them only lets more records through.
    private long current = -1, best;

    NexmarkLeaders(Field<T> window, Field<T> value) {
        this.window = window;
        this.value = value;
    }

    public boolean filter(T record) {
        if (window.of(record) == current && value.of(record) < best) return false;
        current = window.of(record);
        best = value.of(record);
        return true;
    }
}
