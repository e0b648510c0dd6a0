import static java.nio.charset.StandardCharsets.US_ASCII;
import static java.nio.file.StandardOpenOption.WRITE;
import static java.util.Map.entry;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.FileInputStream;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.SocketAddress;
import java.net.UnixDomainSocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.channels.SocketChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.Executors;
import java.util.concurrent.Semaphore;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import java.util.stream.Stream;

/** A service with the planted causes that tests/kernel/test_runtime_causes.py describes. */
public final class Planted {
    private static final int CONVOY = 20;
    private static final Guard CATALOGUE = monitor();
    private static final Guard JOURNAL = monitor();
    private static final Guard UNRELATED = monitor();
    private static final ReentrantReadWriteLock PRICES = new ReentrantReadWriteLock();
    private static final Semaphore WANTED = new Semaphore(0);
    private static final CyclicBarrier CROSSING = new CyclicBarrier(2);
    private static final ByteBuffer BLOCK = ByteBuffer.allocateDirect(1 << 20);
    private static volatile Object kept;
    private static volatile long sink;

    private Planted() {}

    private interface Work {
        void run() throws Exception;
    }

    /** A lock of any kind. */
    private interface Guard {
        void around(Work work) throws Exception;
    }

    private interface Route {
        void serve(int argument) throws Exception;
    }

    private static Guard monitor() {
        Object monitor = new Object();
        return work -> {
            synchronized (monitor) {
                work.run();
            }
        };
    }

    private static Guard guard(Lock lock) {
        return work -> {
            lock.lock();
            work.run();
            lock.unlock();
        };
    }

    private static void underFileLock(Work work) throws Exception {
        try (FileChannel file = FileChannel.open(Path.of("planted.lock"), WRITE)) {
            file.lock();
            work.run();
        }
    }

    private static void runOrExit(Work work) {
        try {
            work.run();
        } catch (Exception failure) {
            failure.printStackTrace();
            System.exit(1);
        }
    }

    private static void start(Work work) {
        new Thread(() -> runOrExit(work)).start();
    }

    private static long after(long ms) {
        return System.nanoTime() + ms * 1_000_000;
    }

    private static void spin(long ms) {
        for (long end = after(ms); System.nanoTime() < end;) {
            for (int i = 0; i < 1000; i++) {
                sink++;
            }
        }
    }

    private static void runDecoy() throws Exception {
        while (true) {
            UNRELATED.around(() -> spin(2));
            Thread.sleep(8);
        }
    }

    private static void rebuildIndex(int ms) {
        spin(ms);
    }

    private static void flushJournal() throws IOException {
        try (FileChannel journal = FileChannel.open(Path.of("planted.journal"), WRITE)) {
            journal.write(BLOCK.clear());
            journal.force(true);
        }
    }

    /** Returns once another thread has the lock. That works when so many waiters want it. */
    private static void hold(Guard lock, int waiters, Work work) throws Exception {
        Semaphore held = new Semaphore(0);
        start(() -> lock.around(() -> {
            held.release();
            WANTED.acquire(waiters);
            work.run();
        }));
        held.acquire();
    }

    private static void passThrough(Guard lock) throws Exception {
        WANTED.release();
        lock.around(() -> sink++);
    }

    private static void onCpu(int ms) {
        spin(ms);
    }

    private static void onMutex(int ms) throws Exception {
        hold(CATALOGUE, 1, () -> rebuildIndex(ms));
        passThrough(CATALOGUE);
    }

    private static void onRwlock(int ms) throws Exception {
        hold(guard(PRICES.writeLock()), 1, () -> rebuildIndex(ms));
        passThrough(guard(PRICES.readLock()));
    }

    private static void onCondition(int ms) throws Exception {
        Object condition = new Object();
        synchronized (condition) {
            start(() -> {
                synchronized (condition) {
                    rebuildIndex(ms);
                    condition.notify();
                }
            });
            condition.wait();
        }
    }

    /** A JVM cannot wait for a file lock of its own, so this is asked of a second one. */
    private static void onLend(int ms) throws Exception {
        hold(Planted::underFileLock, 0, () -> {
            while (!Files.exists(Path.of("planted.go"))) {
                rebuildIndex(1);
            }
            rebuildIndex(ms);
        });
    }

    private static void onFlock(int unused) throws Exception {
        Files.createFile(Path.of("planted.go"));
        underFileLock(() -> Files.delete(Path.of("planted.go")));
    }

    private static void onChain(int unused) throws Exception {
        hold(CATALOGUE, 1, () -> {
            hold(JOURNAL, 1, Planted::flushJournal);
            passThrough(JOURNAL);
        });
        passThrough(CATALOGUE);
    }

    private static void onHold(int ms) throws Exception {
        hold(CATALOGUE, CONVOY, () -> rebuildIndex(ms));
    }

    private static void onConvoy(int unused) throws Exception {
        passThrough(CATALOGUE);
    }

    private static void ask(SocketAddress address) throws IOException {
        try (SocketChannel peer = SocketChannel.open(address)) {
            peer.write(US_ASCII.encode("GET / HTTP/1.0\r\n\r\n"));
            peer.read(ByteBuffer.allocate(1000));
        }
    }

    private static void onTcp(int port) throws IOException {
        ask(new InetSocketAddress(InetAddress.getLoopbackAddress(), port));
    }

    private static void onUnix(int unused) throws IOException {
        ask(UnixDomainSocketAddress.of("planted.sock"));
    }

    private static void onChild(int ms) throws Exception {
        new ProcessBuilder("sleep", String.valueOf(ms / 1000.0)).start().waitFor();
    }

    private static void onPipe(int unused) throws IOException {
        try (FileInputStream orders = new FileInputStream("planted.fifo")) {
            System.out.println("{\"event\": \"waiting\"}");
            orders.read();
        }
    }

    private static void onSleep(int ms) throws InterruptedException {
        Thread.sleep(ms);
    }

    private static void onStopped(int unused) {
        System.out.println("{\"event\": \"waiting\"}");
        while (!Files.exists(Path.of("planted.go"))) {
            spin(1);
        }
    }

    private static void onGc(int ms) {
        if (kept == null) {
            kept = Stream.generate(Object::new).limit(1_000_000).toArray();
        }
        for (long end = after(ms); System.nanoTime() < end;) {
            System.gc();
        }
    }

    private static void cross(Guard first, Guard second) throws Exception {
        first.around(() -> {
            CROSSING.await();
            passThrough(second);
        });
    }

    private static void onForward(int unused) throws Exception {
        cross(CATALOGUE, JOURNAL);
    }

    private static void onReverse(int unused) throws Exception {
        cross(JOURNAL, CATALOGUE);
    }

    private static final Map<String, Route> ROUTES = Map.ofEntries(
            entry("/cpu", Planted::onCpu), entry("/mutex", Planted::onMutex),
            entry("/rwlock", Planted::onRwlock), entry("/condition", Planted::onCondition),
            entry("/lend", Planted::onLend), entry("/flock", Planted::onFlock),
            entry("/chain", Planted::onChain), entry("/hold", Planted::onHold),
            entry("/convoy", Planted::onConvoy), entry("/tcp", Planted::onTcp),
            entry("/unix", Planted::onUnix), entry("/download", Planted::spin),
            entry("/child", Planted::onChild), entry("/pipe", Planted::onPipe),
            entry("/sleep", Planted::onSleep), entry("/stopped", Planted::onStopped),
            entry("/gc", Planted::onGc), entry("/forward", Planted::onForward),
            entry("/reverse", Planted::onReverse), entry("/occupy", Planted::onTcp));

    private static void serve(HttpExchange exchange) throws Exception {
        String path = exchange.getRequestURI().getPath();
        Route route = ROUTES.get(path);
        if (route != null) {
            long began = System.nanoTime();
            route.serve(Integer.parseInt(exchange.getRequestURI().getQuery()));
            long ns = System.nanoTime() - began;
            System.out.println("{\"event\": \"served\", \"ns\": " + ns + "}");
        }
        byte[] part = new byte[path.equals("/download") ? 1 << 16 : 2];
        int parts = path.equals("/download") ? 128 : 1;
        exchange.sendResponseHeaders(200, parts * part.length);
        for (int i = 0; i < parts; i++) {
            exchange.getResponseBody().write(part);
        }
        exchange.close();
    }

    /** The arguments are a port, and a number of workers. */
    public static void main(String[] arguments) throws IOException {
        System.setProperty("sun.net.httpserver.nodelay", "true");
        int port = Integer.parseInt(arguments[0]);
        HttpServer server =
                HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), port), 512);
        server.createContext("/", exchange -> runOrExit(() -> serve(exchange)));
        server.setExecutor(Executors.newFixedThreadPool(Integer.parseInt(arguments[1])));
        server.start();
        start(Planted::runDecoy);
        start(Planted::runDecoy);
    }
}
