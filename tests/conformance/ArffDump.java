import java.io.File;
import java.io.IOException;
import java.io.Reader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.StringJoiner;
import weka.core.Instance;
import weka.core.Instances;
import weka.core.SparseInstance;

/**
 * Usage: ArffDump INPUT_DIRECTORY [OUTPUT_DIRECTORY]
 *
 * <p>Reads each ARFF file in INPUT_DIRECTORY with WEKA and prints one line of JSON: [file name, rows], where the first
 * row is the header, or [file name, error message]. If OUTPUT_DIRECTORY is given, saves each table there too.
 */
public class ArffDump {
    public static void main(String[] arguments) {
        for (File file : new File(arguments[0]).listFiles()) {
            try (Reader reader = Files.newBufferedReader(file.toPath())) {
                Instances table = new Instances(reader);
                printResult(file, formatTable(table));
                if (arguments.length > 1) saveDenseAndSparse(table, arguments[1], file.getName());
            } catch (Exception error) {
                printResult(file, formatString(error.toString()));
            }
        }
    }

    static void printResult(File file, String json) {
        System.out.println("[" + formatString(file.getName()) + "," + json + "]");
    }

    /** Saves the table in both row formats. This converts its rows to sparse instances, in place. */
    static void saveDenseAndSparse(Instances table, String directory, String fileName) throws IOException {
        Files.writeString(Path.of(directory, "dense" + fileName), table.toString());
        for (int index = 0; index < table.size(); index++) table.set(index, new SparseInstance(table.get(index)));
        Files.writeString(Path.of(directory, "sparse" + fileName), table.toString());
    }

    /** Returns a JSON array with the header and each row. */
    static String formatTable(Instances table) {
        StringJoiner header = new StringJoiner(",", "[", "]");
        for (int column = 0; column < table.numAttributes(); column++)
            header.add(formatString(table.attribute(column).name()));
        StringJoiner rows = new StringJoiner(",", "[", "]").add(header.toString());
        for (Instance row : table) {
            StringJoiner cells = new StringJoiner(",", "[", "]");
            for (int column = 0; column < table.numAttributes(); column++) cells.add(formatCell(row, column));
            rows.add(cells.toString());
        }
        return rows.toString();
    }

    /** Returns a cell as JSON. WEKA stores a date as a number of epoch milliseconds. */
    static String formatCell(Instance row, int column) {
        if (row.isMissing(column)) return "null";
        if (row.attribute(column).isNumeric()) return Double.toString(row.value(column));
        return formatString(row.stringValue(column));
    }

    /** Returns a JSON string in which every character is escaped. */
    static String formatString(String text) {
        StringBuilder json = new StringBuilder("\"");
        for (char character : text.toCharArray()) json.append(String.format("\\u%04x", (int) character));
        return json + "\"";
    }
}
