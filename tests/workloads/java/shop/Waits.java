package shop;

import java.util.concurrent.CountDownLatch;

/**
 * Usage: Waits (monitor|collect|deep)... Each is one window: a wait for a monitor that another thread
 * holds while it computes, three collections, or work at the end of 500 calls.
 */
public final class Waits {
    private static final Object CATALOGUE = new Object();
    private static volatile long sink;

    private Waits() {}

    private static void rebuildIndex() {
        for (long end = System.nanoTime() + 100_000_000; System.nanoTime() < end;) {
            for (int i = 0; i < 10_000; i++) {
                sink++;
            }
        }
    }

    private static void index(Thread waiter, CountDownLatch held) {
        synchronized (CATALOGUE) {
            held.countDown();
            while (waiter.getState() != Thread.State.BLOCKED) {
                Thread.onSpinWait();
            }
            StackTraceElement[] stack = waiter.getStackTrace();
            Truth.logStack("blocked", stack);
            for (int i = 0; i < 4; i++) {
                rebuildIndex();
            }
        }
    }

    private static void lookUpItem() {
        synchronized (CATALOGUE) { sink++; }
    }

    private static void descend(int depth) {
        if (depth > 0) {
            descend(depth - 1);
        } else {
            rebuildIndex();
        }
    }

    private static void collect() {
        for (int i = 0; i < 3; i++) {
            System.gc();
        }
    }

    public static void main(String[] arguments) throws Exception {
        Thread self = Thread.currentThread();
        CountDownLatch held = new CountDownLatch(1);
        Truth.logStack("warm", self.getStackTrace());
        for (String kind : arguments) {
            Truth.waitForGo();
            if (kind.equals("monitor")) {
                new Thread(() -> index(self, held), "indexer").start();
                held.await();
            }
            Truth.open();
            switch (kind) {
                case "monitor" -> lookUpItem();
                case "collect" -> collect();
                default -> descend(500);
            }
            Truth.close();
        }
        Truth.waitForGo();
    }
}
