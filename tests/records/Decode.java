import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.Instant;
import java.util.HexFormat;
import java.util.StringJoiner;
import org.apache.avro.Conversions;
import org.apache.avro.Schema;
import org.apache.avro.data.TimeConversions;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.DecoderFactory;

/** Reads lines of a writer's schema, a reader's schema and a value in hex, and prints the fields. */
public class Decode {
    static final HexFormat HEX = HexFormat.of();

    public static void main(String[] arguments) throws Exception {
        GenericData data = new GenericData();
        data.addLogicalTypeConversion(new Conversions.DecimalConversion());
        data.addLogicalTypeConversion(new TimeConversions.TimestampMillisConversion());
        data.addLogicalTypeConversion(new TimeConversions.TimestampMicrosConversion());
        data.addLogicalTypeConversion(new TimeConversions.TimestampNanosConversion());
        BufferedReader lines = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = lines.readLine()) != null; ) {
            String[] parts = line.split("\t");
            Schema writer = new Schema.Parser().parse(parts[0]);
            Schema reader = new Schema.Parser().parse(parts[1]);
            BinaryDecoder decoder = DecoderFactory.get().binaryDecoder(HEX.parseHex(parts[2]), null);
            GenericRecord record = new GenericDatumReader<GenericRecord>(writer, reader, data).read(null, decoder);
            if (!decoder.isEnd()) {
                throw new IllegalStateException("bytes remain after the record");
            }
            StringJoiner fields = new StringJoiner(" ");
            for (Schema.Field field : reader.getFields()) {
                fields.add(field.name() + "=" + spell(record.get(field.pos())));
            }
            System.out.println(fields);
        }
    }

    static String spell(Object value) {
        if (value instanceof BigDecimal number) {
            return "decimal:" + number.toPlainString();
        }
        if (value instanceof Instant time) {
            return "time:" + time.getEpochSecond() + "," + time.getNano();
        }
        if (value instanceof Float || value instanceof Double) {
            return "bits:" + Double.doubleToLongBits(((Number) value).doubleValue());
        }
        if (value instanceof ByteBuffer buffer) {
            byte[] bytes = new byte[buffer.remaining()];
            buffer.get(bytes);
            return "bytes:" + HEX.formatHex(bytes);
        }
        if (value instanceof CharSequence text) {
            return "text:" + HEX.formatHex(text.toString().getBytes(StandardCharsets.UTF_8));
        }
        return String.valueOf(value);
    }
}
