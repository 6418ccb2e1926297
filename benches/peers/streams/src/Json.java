package peers;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import org.apache.kafka.common.errors.SerializationException;
import org.apache.kafka.common.serialization.Deserializer;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;

/** Input and output, through Jackson's streaming API: no tree, no reflection, and no string that is not needed. */
final class Json {
  private static final JsonFactory FACTORY = new JsonFactory();

  /** Reads events, with the text field named {@code label}, which may be null. */
  static Serde<Event> events(String label) {
    return readOnly((topic, bytes) -> bytes == null ? null : read(bytes, label));
  }

  /** Reads an account as its tier. */
  static Serde<String> tiers() {
    return readOnly((topic, bytes) -> bytes == null ? null : read(bytes, "tier").label());
  }

  static byte[] totals(String keyName, String key, Totals totals) {
    return write(json -> {
      json.writeStringField(keyName, key);
      json.writeNumberField("events", totals.events());
      json.writeNumberField("total", totals.total());
    });
  }

  static byte[] windowTotals(String account, long windowStart, Totals totals) {
    return write(json -> {
      json.writeStringField("account", account);
      json.writeNumberField("window_start", windowStart);
      json.writeNumberField("events", totals.events());
      json.writeNumberField("total", totals.total());
    });
  }

  static byte[] joined(String account, Event event, String tier) {
    return write(json -> {
      json.writeNumberField("id", event.id());
      json.writeStringField("account", account);
      json.writeNumberField("amount", event.amount());
      json.writeStringField("tier", tier);
    });
  }

  private static Event read(byte[] bytes, String labelName) {
    long id = 0, amount = 0, at = 0;
    String label = null;
    try (JsonParser json = FACTORY.createParser(bytes)) {
      if (json.nextToken() != JsonToken.START_OBJECT) throw new SerializationException("Not a JSON object");
      for (String name; (name = json.nextFieldName()) != null; ) {
        json.nextToken();
        switch (name) {
          case "id" -> id = json.getLongValue();
          case "amount" -> amount = json.getLongValue();
          case "at" -> at = json.getLongValue();
          default -> {
            if (name.equals(labelName)) label = json.getText();
            json.skipChildren();
          }
        }
      }
    } catch (IOException failure) {
      throw new SerializationException(failure);
    }
    return new Event(id, amount, at, label);
  }

  private interface Fields {
    void writeTo(JsonGenerator json) throws IOException;
  }

  private static byte[] write(Fields fields) {
    var bytes = new ByteArrayOutputStream(128);
    try (JsonGenerator json = FACTORY.createGenerator(bytes)) {
      json.writeStartObject();
      fields.writeTo(json);
      json.writeEndObject();
    } catch (IOException failure) {
      throw new SerializationException(failure);
    }
    return bytes.toByteArray();
  }

  private static <T> Serde<T> readOnly(Deserializer<T> reader) {
    return Serdes.serdeFrom((topic, value) -> {
      throw new SerializationException("Input is never written back, but was for " + topic);
    }, reader);
  }
}
