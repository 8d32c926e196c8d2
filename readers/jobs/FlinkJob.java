import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.types.Row;
import org.apache.flink.util.CloseableIterator;

/** Its argument is the statement that creates the bounded table `source`. */
public class FlinkJob {
    public static void main(String[] arguments) throws Exception {
        Configuration settings = new Configuration();
        for (String key : List.of("rest.address", "rest.bind-address", "jobmanager.rpc.address",
                "jobmanager.bind-host", "taskmanager.host", "taskmanager.bind-host")) {
            settings.setString(key, "127.0.0.1");
        }
        settings.setString("parallelism.default", "1");
        TableEnvironment tables = TableEnvironment.create(settings);
        tables.executeSql(arguments[0]);
        List<String> lines = new ArrayList<>();
        try (CloseableIterator<Row> rows = tables.executeSql("SELECT * FROM source").collect()) {
            while (rows.hasNext()) {
                Row row = rows.next();
                Map<String, String> fields = new HashMap<>();
                for (String name : row.getFieldNames(true)) {
                    fields.put(name, text(row.getField(name)));
                }
                lines.add(new ObjectMapper().writeValueAsString(fields));
            }
        }
        Files.write(Path.of("rows.json"), lines);
        System.exit(0);
    }

    private static String text(Object value) {
        if (value instanceof byte[] bytes) {
            return HexFormat.of().formatHex(bytes);
        }
        return value == null ? null : value.toString();
    }
}
