package peers;

import java.util.Map;
import org.apache.kafka.streams.state.RocksDBConfigSetter;
import org.rocksdb.BlockBasedTableConfig;
import org.rocksdb.Cache;
import org.rocksdb.LRUCache;
import org.rocksdb.Options;
import org.rocksdb.WriteBufferManager;

/**
 * Gives all stores one block cache, of half the memory budget, and lets write buffers take up to half
 * of that. Kafka Streams' Bloom filters, universal compaction and lack of compression stay.
 */
public final class BoundedRocksDb implements RocksDBConfigSetter {
  static final String MEMORY_BYTES = "peer.memory.bytes";

  private static Cache cache;
  private static WriteBufferManager writeBuffers;

  @Override
  public void setConfig(String store, Options options, Map<String, Object> settings) {
    long memoryBytes = (Long) settings.get(MEMORY_BYTES);
    synchronized (BoundedRocksDb.class) {
      if (cache == null) {
        cache = new LRUCache(memoryBytes / 2, -1, false, 0.2);
        writeBuffers = new WriteBufferManager(memoryBytes / 4, cache);
      }
    }
    var table = (BlockBasedTableConfig) options.tableFormatConfig();
    table.setBlockCache(cache);
    table.setCacheIndexAndFilterBlocks(true);
    table.setCacheIndexAndFilterBlocksWithHighPriority(true);
    table.setPinL0FilterAndIndexBlocksInCache(true);
    options.setTableFormatConfig(table);
    options.setWriteBufferManager(writeBuffers);
    options.setWriteBufferSize(memoryBytes / 32);
    // Spares a lookup the walk of the skip list when the key is not in it.
    options.setMemtablePrefixBloomSizeRatio(0.05);
    options.setMemtableWholeKeyFiltering(true);
  }

  /** The cache outlives each store. */
  @Override
  public void close(String store, Options options) {}
}
