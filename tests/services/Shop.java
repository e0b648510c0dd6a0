import static java.nio.charset.StandardCharsets.US_ASCII;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.util.concurrent.Executors;
import java.util.concurrent.Semaphore;
import java.util.stream.Stream;

/** A service on the JDK's HTTP server, with the routes that tests/support/web_servers.py lists. */
public final class Shop {
    private static final byte[] OK = {'o', 'k'};

    private static final Object CATALOGUE = new Object();
    private static final Semaphore INDEXING = new Semaphore(0);
    private static volatile Object kept;
    private static volatile long sink;

    private Shop() {}

    private static long argument(HttpExchange exchange) {
        return Long.parseLong(exchange.getRequestURI().getQuery().split("[=&]")[1]);
    }

    private static void rebuildIndex(long milliseconds) {
        for (long end = System.nanoTime() + milliseconds * 1_000_000; System.nanoTime() < end;) {
            for (int i = 0; i < 10_000; i++) {
                sink++;
            }
        }
    }

    private static void index(long milliseconds) {
        synchronized (CATALOGUE) {
            INDEXING.release();
            rebuildIndex(milliseconds);
        }
    }

    private static void lookUpItem() {
        synchronized (CATALOGUE) {
            sink++;
        }
    }

    private static void locked(HttpExchange exchange) throws IOException {
        long milliseconds = argument(exchange);
        new Thread(() -> index(milliseconds), "indexer").start();
        INDEXING.acquireUninterruptibly();
        lookUpItem();
        reply(exchange, OK);
    }

    private static void stall(HttpExchange exchange) throws IOException {
        System.out.println("{\"event\": \"stalling\"}");
        rebuildIndex(argument(exchange));
        reply(exchange, OK);
    }

    private static void collect(HttpExchange exchange) throws IOException {
        if (kept == null) {
            kept = Stream.generate(Object::new).limit(2_000_000).toArray();
        }
        System.gc();
        reply(exchange, OK);
    }

    private static void fetchRates(HttpExchange exchange) throws IOException {
        try (Socket peer = new Socket(InetAddress.getLoopbackAddress(), (int) argument(exchange))) {
            peer.getOutputStream().write("GET /sleep?ms=100 HTTP/1.0\r\n\r\n".getBytes(US_ASCII));
            peer.getInputStream().read();
        }
        reply(exchange, OK);
    }

    private static void pause(HttpExchange exchange) throws IOException {
        try {
            Thread.sleep(argument(exchange));
        } catch (InterruptedException cause) {
            throw new IOException(cause);
        }
    }

    private static void reply(HttpExchange exchange, byte[] body) throws IOException {
        boolean isHead = exchange.getRequestMethod().equals("HEAD");
        exchange.getRequestBody().readAllBytes();
        exchange.sendResponseHeaders(200, isHead ? -1 : body.length);
        if (!isHead) {
            exchange.getResponseBody().write(body);
        }
        exchange.close();
    }

    private static void sleep(HttpExchange exchange) throws IOException {
        pause(exchange);
        reply(exchange, OK);
    }

    private static void parts(HttpExchange exchange) throws IOException {
        exchange.sendResponseHeaders(200, 0);
        exchange.getResponseBody().write(OK);
        exchange.getResponseBody().flush();
        pause(exchange);
        exchange.close();
    }

    /** The argument is a port. */
    public static void main(String[] arguments) throws IOException {
        System.setProperty("sun.net.httpserver.nodelay", "true");
        int port = Integer.parseInt(arguments[0]);
        HttpServer server =
                HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), port), 512);
        server.createContext("/", exchange -> reply(exchange, OK));
        server.createContext("/sleep", Shop::sleep);
        server.createContext("/parts", Shop::parts);
        server.createContext("/large", exchange -> reply(exchange, new byte[1 << 20]));
        server.createContext("/locked", Shop::locked);
        server.createContext("/stall", Shop::stall);
        server.createContext("/collect", Shop::collect);
        server.createContext("/rates", Shop::fetchRates);
        server.setExecutor(Executors.newFixedThreadPool(Integer.getInteger("threads", 8)));
        server.start();
    }
}
