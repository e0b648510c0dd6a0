package shop;

import java.io.InputStream;
import java.nio.charset.StandardCharsets;

/**
 * Usage: Plugins COUNT MILLISECONDS. Loads COUNT classes that differ only in name, and runs each for
 * so long in a window of its own. Each is then unloaded, so that the next takes its addresses.
 * One more follows in peace.
 */
public final class Plugins {
    private Plugins() {}

    /** The pattern for the others. */
    public static final class P00000 implements Runnable {
        private int sum;

        @Override
        public void run() {
            for (int i = 0; i < 1000; i++) {
                sum = sum * 31 + i;
            }
        }
    }

    private static final class Loader extends ClassLoader {
        Runnable load(byte[] bytes) throws Exception {
            return (Runnable) defineClass(null, bytes, 0, bytes.length).getConstructor().newInstance();
        }
    }

    static String pattern() throws Exception {
        try (InputStream in = Plugins.class.getResourceAsStream("Plugins$P00000.class")) {
            return new String(in.readAllBytes(), StandardCharsets.ISO_8859_1);
        }
    }

    static void use(String pattern, int number, long nanoseconds) throws Exception {
        String renamed = pattern.replace("P00000", String.format("P%05d", number));
        Runnable plugin = new Loader().load(renamed.getBytes(StandardCharsets.ISO_8859_1));
        Truth.open();
        for (long end = System.nanoTime() + nanoseconds; System.nanoTime() < end;) {
            plugin.run();
        }
        Truth.close();
    }

    public static void main(String[] arguments) throws Exception {
        String pattern = pattern();
        int count = Integer.parseInt(arguments[0]);
        long nanoseconds = Long.parseLong(arguments[1]) * 1_000_000;
        Truth.waitForGo();
        for (int number = 1; number <= count; number++) {
            System.gc();
            use(pattern, number, nanoseconds);
        }
        Truth.waitForGo();
        use(pattern, count + 1, nanoseconds);
        Truth.waitForGo();
    }
}
