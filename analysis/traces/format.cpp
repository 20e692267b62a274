#include "analysis/traces/format.h"

namespace cudaemu::analysis::traces {

void BlockWriter::start(uint64_t number, size_t bytesPerWarp) {
  block_ = number;
  limit_ = bytesPerWarp;
  ++totals.blocks;
  for (Stream& stream : streams_) stream = {std::move(stream.bytes)};
}

void BlockWriter::write(unsigned warp, const Record& record) {
  append(warp, record);
  Stream& stream = streams_[warp];
  ++stream.instructions;
  if (record.form->isBarrier) ++stream.barriers;
  ++totals.instructions;
  totals.threadInstructions +=
      record.lanes == emulator::kAllLanes ? emulator::kWarpSize : emulator::countLanes(record.lanes);
}

void BlockWriter::append(unsigned warp, const Record& record) {
  Stream& stream = streams_[warp];
  if (stream.used >= limit_) {
    spill(warp, stream.held());
    stream.spilled += stream.used;
    stream.used = 0;
  }
  if (stream.bytes.size() < stream.used + kLongestRecord)
    stream.bytes.resize(std::min(2 * stream.used, limit_) + kLongestRecord);
  stream.used = static_cast<size_t>(encode(&stream.bytes[stream.used], warp, record) - stream.bytes.data());
}

}  // namespace cudaemu::analysis::traces
