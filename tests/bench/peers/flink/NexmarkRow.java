import java.io.IOException;
import java.io.InputStream;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;

/**
 * A cursor over the cells of a CSV file, which decodes only those that are asked for. It relies on
 * what nexmark-events writes: no quotes, no signs, short rows, and a line feed after each.
 */
final class NexmarkRow {
    private static final VarHandle WORD = MethodHandles.byteArrayViewVarHandle(long[].class, ByteOrder.LITTLE_ENDIAN);
    private static final long ONES = 0x0101010101010101L, HIGH_BITS = 0x8080808080808080L;
    private static final int CAPACITY = 1 << 16;

    private final InputStream input;
    // The spare word lets `find` read past the last row.
    private final byte[] bytes = new byte[CAPACITY + Long.BYTES];
    private int at, endOfRows, filled;
    private boolean inRow;

    NexmarkRow(InputStream input) {
        this.input = input;
    }

    /** Moves to the first cell of the next row, if there is one. */
    boolean next() throws IOException {
        if (inRow) at = find('\n') + 1;
        return inRow = at < endOfRows || refill();
    }

    NexmarkRow skip(int cells) {
        for (; cells > 0; cells--) at = find(',') + 1;
        return this;
    }

    long number() {
        long value = 0;
        int index = at;
        for (byte digit; (digit = bytes[index++]) != ','; ) value = value * 10 + (digit - '0');
        at = index;
        return value;
    }

    String text() {
        String text = textUpTo(',');
        at++;
        return text;
    }

    String lastText() {
        return textUpTo('\n');
    }

    private String textUpTo(char end) {
        int start = at;
        at = find(end);
        return new String(bytes, start, at - start, StandardCharsets.UTF_8);
    }

    /** Searches eight bytes at a time. */
    private int find(char wanted) {
        for (int index = at; ; index += Long.BYTES) {
            long word = (long) WORD.get(bytes, index) ^ (wanted * ONES);
            long zeros = (word - ONES) & ~word & HIGH_BITS;
            if (zeros != 0) return index + (Long.numberOfTrailingZeros(zeros) >>> 3);
        }
    }

    private boolean refill() throws IOException {
        int kept = filled - at;
        System.arraycopy(bytes, at, bytes, 0, kept);
        at = 0;
        endOfRows = filled = kept + input.readNBytes(bytes, kept, CAPACITY - kept);
        while (endOfRows > 0 && bytes[endOfRows - 1] != '\n') endOfRows--;
        if (endOfRows == 0 && filled > 0) throw new IOException("a row is too long, or is cut short");
        return endOfRows > 0;
    }
}
