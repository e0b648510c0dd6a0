package shop;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.charset.StandardCharsets;

/** The shapes of yardstick.c, and `churn`: COUNT classes, each loaded, run and dropped. */
public final class Yardstick {
    private static final byte[] REQUEST = bytes("GET /items HTTP/1.1\r\nHost: shop\r\n\r\n");
    private static final byte[] REPLY = bytes("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok");
    private static long sink;
    private static int serial;

    private Yardstick() {}

    private static byte[] bytes(String text) {
        return text.getBytes(StandardCharsets.US_ASCII);
    }

    private static long work() {
        long sum = sink;
        for (int i = 0; i < 5000; i++) {
            sum = sum * 31 + (sum >> 7);
        }
        return sum;
    }

    /** With its callers and `work`, this makes 50 frames or a few more. */
    private static void descend(int depth, int count) {
        if (depth > 0) {
            descend(depth - 1, count);
        }
        for (int i = 0; depth == 0 && i < count; i++) {
            sink = work();
        }
    }

    private static void deep(int count) {
        Truth.open();
        descend(48, count);
        Truth.close();
    }

    private static void churn(int count) throws Exception {
        String pattern = Plugins.pattern();
        for (int i = 0; i < count; i++) {
            Plugins.use(pattern, ++serial % 100_000, 500_000);
        }
        System.gc();
    }

    private static void requests(int count) throws Exception {
        byte[] buffer = new byte[256];
        try (ServerSocket listener = new ServerSocket(0, 1, InetAddress.getLoopbackAddress());
                Socket client = new Socket(listener.getInetAddress(), listener.getLocalPort());
                Socket server = listener.accept()) {
            for (int i = 0; i < count; i++) {
                client.getOutputStream().write(REQUEST);
                server.getInputStream().read(buffer);
                server.getOutputStream().write(REPLY);
                client.getInputStream().read(buffer);
            }
        }
    }

    public static void main(String[] arguments) throws Exception {
        BufferedReader lines = new BufferedReader(new InputStreamReader(System.in));
        requests(50_000);
        deep(20_000);
        Truth.log("ready", "");
        for (String line; (line = lines.readLine()) != null;) {
            String[] words = line.split(" ");
            int count = Integer.parseInt(words[1]);
            long start = System.nanoTime();
            switch (words[0]) {
                case "deep" -> deep(count);
                case "churn" -> churn(count);
                default -> requests(count);
            }
            Truth.log("done", ", \"ns\": " + (System.nanoTime() - start));
        }
    }
}
