import java.io.*;
import java.util.*;
import java.util.concurrent.*;
import java.util.stream.*;
import weka.classifiers.trees.J48;
import weka.core.*;

/**
 * Fits J48 on each table that it reads from standard input. Every value in both directions is a big-endian double.
 *
 * <p>Request: confidence, min_leaf, the minimum total fit time in seconds, the timeout in seconds, the column count,
 * each column's category count (-1 if numeric), the training rows, and the test rows. The class is the last column.
 *
 * <p>Response: the fastest fit time in seconds, the leaf count, the tree size, and each test row's class probabilities.
 */
public class WekaDriver {
    static final int TIMEOUT_EXIT_CODE = 3;
    static final DataInputStream input = new DataInputStream(new BufferedInputStream(System.in));
    static final DataOutputStream output = new DataOutputStream(new BufferedOutputStream(System.out));

    public static void main(String[] arguments) throws Exception {
        ExecutorService executor = Executors.newSingleThreadExecutor();
        try {
            while (true) {
                handleRequest(executor);
                output.flush();
            }
        } catch (EOFException endOfInput) {
            Runtime.getRuntime().halt(0);
        } catch (TimeoutException timeout) {
            Runtime.getRuntime().halt(TIMEOUT_EXIT_CODE);
        } catch (Throwable error) {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        }
    }

    /** Reads one request, fits the tree on the executor so that the fit can time out, and writes the response. */
    static void handleRequest(ExecutorService executor) throws Exception {
        J48 tree = new J48();
        tree.setConfidenceFactor((float) input.readDouble());
        tree.setMinNumObj((int) input.readDouble());
        double minDuration = input.readDouble();
        long timeout = (long) input.readDouble();
        ArrayList<Attribute> columns = readColumns();
        Instances trainingRows = readRows(columns);
        Instances testRows = readRows(columns);

        Future<Double> fit = executor.submit(() -> timeFastestFit(tree, trainingRows, minDuration));
        output.writeDouble(fit.get(timeout, TimeUnit.SECONDS));
        output.writeDouble(tree.measureNumLeaves());
        output.writeDouble(tree.measureTreeSize());
        for (Instance row : testRows) {
            for (double probability : tree.distributionForInstance(row)) output.writeDouble(probability);
        }
    }

    /** Fits the tree at least once and for at least minDuration seconds, and returns the fastest time in seconds. */
    static double timeFastestFit(J48 tree, Instances trainingRows, double minDuration) throws Exception {
        double minSeconds = Double.POSITIVE_INFINITY;
        double totalSeconds = 0;
        do {
            long start = System.nanoTime();
            tree.buildClassifier(trainingRows);
            double seconds = (System.nanoTime() - start) / 1e9;
            minSeconds = Math.min(minSeconds, seconds);
            totalSeconds += seconds;
        } while (totalSeconds < minDuration);
        return minSeconds;
    }

    /** Reads the column count, then the category count of each column. */
    static ArrayList<Attribute> readColumns() throws IOException {
        int columnCount = (int) input.readDouble();
        ArrayList<Attribute> columns = new ArrayList<>();
        for (int column = 0; column < columnCount; column++) {
            int categoryCount = (int) input.readDouble();
            List<String> categories =
                IntStream.range(0, categoryCount).mapToObj(code -> "v" + code).collect(Collectors.toList());
            columns.add(categoryCount < 0 ? new Attribute("x" + column) : new Attribute("x" + column, categories));
        }
        return columns;
    }

    /** Reads the row count, then the weight and the values of each row. */
    static Instances readRows(ArrayList<Attribute> columns) throws IOException {
        int rowCount = (int) input.readDouble();
        Instances rows = new Instances("table", columns, rowCount);
        rows.setClassIndex(columns.size() - 1);
        for (int row = 0; row < rowCount; row++) {
            double weight = input.readDouble();
            double[] values = new double[columns.size()];
            for (int column = 0; column < values.length; column++) values[column] = input.readDouble();
            rows.add(new DenseInstance(weight, values));
        }
        return rows;
    }
}
