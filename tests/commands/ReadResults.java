import java.io.File;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.message.BinaryMessageDecoder;

/** Takes a schema file and files that each hold one record's value, and prints each value as JSON. */
public class ReadResults {
    public static void main(String[] files) throws Exception {
        Schema schema = new Schema.Parser().parse(new File(files[0]));
        BinaryMessageDecoder<GenericRecord> decoder = new BinaryMessageDecoder<>(GenericData.get(), schema);
        for (int i = 1; i < files.length; i++) {
            System.out.write((decoder.decode(Files.readAllBytes(Path.of(files[i]))) + "\n").getBytes("UTF-8"));
        }
        System.out.flush();
    }
}
