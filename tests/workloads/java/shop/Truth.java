package shop;

import java.io.File;
import java.io.IOException;
import java.util.Arrays;
import java.util.stream.Collectors;

/** What the Java workloads share: their log, as in workload.h, and the marks of a window. */
final class Truth {
    private static final File ROOT = new File("/");

    private Truth() {}

    static void log(String event, String fields) {
        System.out.println("{\"event\": \"" + event + "\"" + fields + "}");
    }

    static void logStack(String event, StackTraceElement[] stack) {
        log(event, Arrays.stream(stack)
                .map(at -> String.format("[\"%s.%s\", \"%s\", %d]", at.getClassName(),
                        at.getMethodName(), at.getFileName(), Math.max(at.getLineNumber(), 0)))
                .collect(Collectors.joining(", ", ", \"frames\": [", "]")));
    }

    static void waitForGo() throws IOException {
        log("ready", "");
        System.in.read();
    }

    /** Calls mkdir(), which fails. */
    static void open() {
        ROOT.mkdir();
    }

    /** Calls statfs(). */
    static void close() {
        ROOT.getTotalSpace();
    }
}
