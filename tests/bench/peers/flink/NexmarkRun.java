import java.io.InterruptedIOException;
import java.util.concurrent.CountDownLatch;

/** The clock and the count of results of one job. Its tasks find it here, as they share the JVM. */
final class NexmarkRun {
    static volatile NexmarkRun current;

    private final CountDownLatch unopened;
    private long startedAt, endedAt, rows;

    NexmarkRun(int files) {
        unopened = new CountDownLatch(files);
    }

    /**
     * Holds a reader until every file has one. Otherwise a task that starts early could read two
     * files in turn, and all of the second would be late.
     */
    void opened() throws InterruptedIOException {
        unopened.countDown();
        try {
            unopened.await();
        } catch (InterruptedException e) {
            throw new InterruptedIOException();
        }
        synchronized (this) {
            if (startedAt == 0) startedAt = System.nanoTime();
        }
    }

    /** A sink has had its last result. The last checkpoint and the shutdown come later, untimed. */
    synchronized void ended(long results) {
        rows += results;
        endedAt = System.nanoTime();
    }

    synchronized long rows() {
        return rows;
    }

    synchronized double seconds() {
        return (endedAt - startedAt) / 1e9;
    }
}
