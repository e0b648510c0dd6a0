package shop;

import java.lang.reflect.Method;
import java.security.MessageDigest;
import java.util.function.IntUnaryOperator;
import java.util.zip.CRC32;
import java.util.zip.Deflater;

/**
 * Usage: Cart ROUNDS. Runs through every kind of frame while the JVM compiles it, in one window.
 * Before that, it goes each way once and logs the stacks.
 */
public final class Cart {
    private static final byte[] BYTES = new byte[8192];
    private static final byte[] COPY = new byte[8192];
    private static final Discount[] DISCOUNTS = {new Flat(), new Half(), new None()};
    private static final Deflater DEFLATER = new Deflater();
    private static boolean tracing;
    private static int sink;

    private Cart() {}

    private interface Discount {
        int apply(int price);
    }

    private static final class Flat implements Discount {
        @Override
        public int apply(int price) {
            return tracing ? trace() : price - 5;
        }
    }

    private static final class Half implements Discount {
        @Override
        public int apply(int price) {
            return tracing ? trace() : price / 2;
        }
    }

    private static final class None implements Discount {
        @Override
        public int apply(int price) {
            return tracing ? trace() : price;
        }
    }

    private static int trace() {
        Truth.logStack("stack", new Throwable().getStackTrace());
        return 0;
    }

    private static int tax(int price) {
        for (long i = 0; i < 300; i++) {
            price = price * 31 + (price >> 3);
        }
        return tracing ? trace() : price;
    }

    private static int price(int item) {
        return tax(item) + 1;
    }

    private static int discounted(int item) {
        return DISCOUNTS[item % DISCOUNTS.length].apply(item);
    }

    /** The tests keep the compilers off this one, so that calls pass through adapters. */
    private static int interpreted(int item) {
        return discounted(item) + (int) Math.sqrt(item);
    }

    private static int bundle(int depth) {
        return depth > 0 ? bundle(depth - 1) + 1 : price(depth);
    }

    private static int digest(String kind) throws Exception {
        System.arraycopy(BYTES, 0, COPY, 1, BYTES.length - 1);
        return tracing ? trace() : MessageDigest.getInstance(kind).digest(COPY)[0];
    }

    private static int compress() {
        CRC32 sum = new CRC32();
        sum.update(BYTES);
        DEFLATER.reset();
        DEFLATER.setInput(BYTES, 0, 512);
        DEFLATER.finish();
        return tracing ? trace() : DEFLATER.deflate(COPY) + (int) sum.getValue();
    }

    private static int refuse() {
        throw new IllegalStateException(tracing && trace() == 0 ? "traced" : "refused");
    }

    static int reflected() {
        return price(7);
    }

    private static int total(int items, Method method, IntUnaryOperator each) throws Exception {
        int sum = 0;
        for (int item = 0; item < items; item++) {
            sum += price(item);
            sum += discounted(item);
            sum += interpreted(item);
            sum += each.applyAsInt(item);
        }
        sum += bundle(12);
        sum += digest("SHA-256");
        sum += digest("MD5");
        sum += compress();
        sum += (Integer) method.invoke(null);
        try {
            sum += refuse();
        } catch (IllegalStateException refusal) {
            sum++;
        }
        return sum;
    }

    public static void main(String[] arguments) throws Exception {
        Method method = Cart.class.getDeclaredMethod("reflected");
        IntUnaryOperator each = item -> discounted(item);
        int rounds = Integer.parseInt(arguments[0]);
        MessageDigest.getInstance("MD5");
        for (int round = 0; round <= rounds; round++) {
            tracing = round == 0;
            if (round == 1) {
                Truth.waitForGo();
                Truth.open();
            }
            // A new class here makes the JVM throw away the code that it has compiled.
            if (round == rounds / 2) {
                each = item -> price(item);
                tracing = true;
            }
            sink += total(tracing ? DISCOUNTS.length : 100, method, each);
        }
        Truth.close();
        Truth.waitForGo();
    }
}
