import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedInputStream;
import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.DataInputStream;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.atomic.AtomicReference;
import java.util.zip.CRC32C;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.utils.Utils;

/**
 * Writes and reads back millions of records for bench/records.py, which Python would take minutes over. It answers each
 * JSON request on stdin with a line on stdout, and stays warm between them.
 */
final class Records {
  private static final ObjectMapper JSON = new ObjectMapper();

  static void serve(String brokers, String serial) throws Exception {
    var requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = requests.readLine()) != null; ) {
      JsonNode request = JSON.readTree(line);
      Digest digest = new Digest();
      switch (request.get("do").asText()) {
        case "fill" -> fill(brokers, request, serial);
        case "expect" -> generate(request, serial, r -> digest.add(r.partition(), r.key(), r.value()));
        case "read" -> read(brokers, request.get("topic").asText(), digest);
        case "lines" -> lines(Path.of(request.get("path").asText()), digest);
        default -> throw new IllegalArgumentException(line);
      }
      System.out.println(JSON.writeValueAsString(digest));
    }
    System.exit(0);
  }

  /** Checksums that tell a missing, repeated, altered or misplaced record. */
  static final class Digest {
    public long count;
    public long values;
    public long records;
    public final Map<Integer, Long> order = new TreeMap<>();

    void add(int partition, byte[] key, byte[] value) {
      long valueHash = scramble(checksum(value));
      long hash = scramble(valueHash + checksum(key));
      count++;
      values += valueHash;
      records += hash;
      order.merge(partition, hash, (before, next) -> scramble(before) + next);
    }

    private static long checksum(byte[] bytes) {
      if (bytes == null) {
        return -1;
      }
      CRC32C crc = new CRC32C();
      crc.update(bytes);
      return (long) bytes.length << 32 | crc.getValue();
    }

    private static long scramble(long bits) {
      long product = (bits + 1) * 0x9e3779b97f4a7c15L;
      return product ^ product >>> 29;
    }
  }

  /** Bytes, cut at each place where the record's number goes. No parts mean null. */
  private record Text(List<byte[]> parts) {
    static Text read(DataInputStream pool, String serial) throws IOException {
      int length = pool.readInt();
      if (length < 0) {
        return new Text(List.of());
      }
      String[] parts = new String(pool.readNBytes(length), StandardCharsets.ISO_8859_1).split(serial, -1);
      return new Text(Arrays.stream(parts).map(part -> part.getBytes(StandardCharsets.ISO_8859_1)).toList());
    }

    byte[] with(byte[] number) {
      if (parts.size() < 2) {
        return parts.isEmpty() ? null : parts.get(0);
      }
      var joined = new ByteArrayOutputStream(parts.get(0).length + number.length + parts.get(1).length);
      joined.writeBytes(parts.get(0));
      for (byte[] part : parts.subList(1, parts.size())) {
        joined.writeBytes(number);
        joined.writeBytes(part);
      }
      return joined.toByteArray();
    }
  }

  /** Each entry is a count of texts, then a key, a value, and a name and value for each header. A gap has no texts. */
  private static List<Text[]> pool(String path, String serial) throws IOException {
    List<Text[]> entries = new ArrayList<>();
    try (var pool = new DataInputStream(new BufferedInputStream(new FileInputStream(path)))) {
      for (int left = pool.readInt(); left > 0; left--) {
        Text[] texts = new Text[pool.readInt()];
        for (int index = 0; index < texts.length; index++) {
          texts[index] = Text.read(pool, serial);
        }
        entries.add(texts);
      }
    }
    return entries;
  }

  private interface Receiver {
    void accept(ProducerRecord<byte[], byte[]> record);
  }

  private static void generate(JsonNode request, String serial, Receiver receiver) throws IOException {
    List<Text[]> pool = pool(request.get("pool").asText(), serial);
    String topic = request.path("topic").asText();
    int partitions = request.get("partitions").asInt();
    int count = request.get("count").asInt();
    for (int index = 0; index < count; index++) {
      Text[] texts = pool.get(index % pool.size());
      if (texts.length == 0) {
        continue;
      }
      byte[] number = Integer.toString(index).getBytes(StandardCharsets.US_ASCII);
      byte[] key = texts[0].with(number);
      int partition = (key == null ? index : Utils.toPositive(Utils.murmur2(key))) % partitions;
      var record = new ProducerRecord<>(topic, partition, key, texts[1].with(number));
      for (int header = 2; header < texts.length; header += 2) {
        String name = new String(texts[header].with(number), StandardCharsets.UTF_8);
        record.headers().add(name, texts[header + 1].with(number));
      }
      receiver.accept(record);
    }
  }

  private static void fill(String brokers, JsonNode request, String serial) throws Exception {
    int buffer = 96 << 20;
    Map<String, Object> config = Map.of(
        "bootstrap.servers", brokers,
        "compression.type", request.get("codec").asText(),
        "buffer.memory", buffer,
        "batch.size", Math.min(256 << 10, buffer / 2 / request.get("partitions").asInt()),
        "linger.ms", 2000);
    var failure = new AtomicReference<Exception>();
    try (var producer = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer())) {
      generate(request, serial, record -> producer.send(record, (written, error) -> {
        if (error != null) {
          failure.set(error);
        }
      }));
    }
    if (failure.get() != null) {
      throw failure.get();
    }
  }

  private static void read(String brokers, String topic, Digest digest) {
    Map<String, Object> config = Map.of(
        "bootstrap.servers", brokers,
        "isolation.level", "read_committed",
        "fetch.max.bytes", 8 << 20,
        "fetch.max.wait.ms", 10,
        "receive.buffer.bytes", -1,
        "max.poll.records", 20_000);
    try (var consumer = new KafkaConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
      var partitions = consumer.partitionsFor(topic).stream().map(p -> new TopicPartition(topic, p.partition())).toList();
      consumer.assign(partitions);
      consumer.seekToBeginning(partitions);
      Map<TopicPartition, Long> ends = consumer.endOffsets(partitions);
      while (partitions.stream().anyMatch(partition -> consumer.position(partition) < ends.get(partition))) {
        consumer.poll(Duration.ofMillis(100)).forEach(r -> digest.add(r.partition(), r.key(), r.value()));
      }
    }
  }

  private static void lines(Path path, Digest digest) throws IOException {
    try (var lines = Files.lines(path, StandardCharsets.ISO_8859_1)) {
      lines.forEach(line -> digest.add(0, null, line.getBytes(StandardCharsets.ISO_8859_1)));
    }
  }
}
