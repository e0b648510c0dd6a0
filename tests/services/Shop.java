import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.concurrent.Executors;

/** A service on the JDK's HTTP server, with the routes that tests/support/web_servers.py lists. */
public final class Shop {
    private static final byte[] OK = {'o', 'k'};

    private Shop() {}

    private static long argument(HttpExchange exchange) {
        return Long.parseLong(exchange.getRequestURI().getQuery().split("[=&]")[1]);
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
        server.setExecutor(Executors.newFixedThreadPool(8));
        server.start();
    }
}
