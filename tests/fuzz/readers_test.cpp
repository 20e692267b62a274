// What CI keeps of the fuzzing: every input in inputs/, and a fixed series of mutations of the seeds.

#include <filesystem>
#include <random>
#include <set>

#include "ocelot_like/config/files.h"
#include "ptx/ir/printer.h"
#include "ptx/parser/parser.h"
#include "tests/fuzz/targets.h"
#include "tests/support/catch.h"

namespace cudaemu::fuzz {
namespace {

namespace fs = std::filesystem;

std::set<fs::path> inputsOf(std::string_view target) {
  return {fs::directory_iterator(fs::path(CUDAEMU_SOURCE_DIR "/tests/fuzz/inputs") / target), {}};
}

bool isSeed(const fs::path& input) { return input.filename().string().starts_with("seed-"); }

void mutate(std::string& text, std::minstd_rand& random) {
  const size_t at = random() % text.size();
  const std::string piece = text.substr(random() % text.size(), 1 + random() % 12);
  switch (random() % 4) {
    case 0: text[at] = static_cast<char>(random() >> 8); break;
    case 1: text.replace(at, piece.size(), piece); break;
    case 2: text.insert(at, piece); break;
    default: text.erase(at + 1, piece.size());
  }
}

TEST_CASE("the seeds are accepted, and what once broke a reader is accepted or refused") {
  for (const Target& target : kTargets) {
    for (const fs::path& input : inputsOf(target.name)) {
      INFO(input.string());
      CHECK((target.read(config::readFile(input)) || !isSeed(input)));
    }
  }
}

TEST_CASE("a damaged seed is accepted or refused") {
  constexpr unsigned kRounds = 400;
  std::minstd_rand random;
  for (const Target& target : kTargets) {
    std::set<bool> outcomes;
    for (const fs::path& input : inputsOf(target.name)) {
      const std::string seed = config::readFile(input);
      for (unsigned round = 0; round < kRounds && isSeed(input); ++round) {
        INFO(input.string() << ", round " << round);
        std::string text = seed;
        for (unsigned n = 0; n <= round % 3; ++n) mutate(text, random);
        outcomes.insert(target.read(text));
      }
    }
    INFO(target.name);
    CHECK(outcomes.size() == 2);
  }
}

TEST_CASE("printing a module and parsing it again changes its text no more") {
  for (const fs::path& input : inputsOf("ptx")) {
    if (!isSeed(input)) continue;
    const std::string printed = ptx::print(ptx::parse(config::readFile(input)));
    CHECK(ptx::print(ptx::parse(printed)) == printed);
  }
}

}  // namespace
}  // namespace cudaemu::fuzz
