#include "tests/emulator/random_kernel.h"

#include <fmt/core.h>

#include <random>
#include <vector>

namespace cudaemu::tests {
namespace {

using Words = std::vector<std::string>;

/// `fold` recurses up to three calls deep, as each lane's `n` says, and keeps a value in its frame meanwhile. `swap`
/// goes through a generic pointer.
constexpr std::string_view kCallees = R"(
.func (.reg .b32 r) mix(.reg .b32 a, .reg .b32 b) { mad.lo.u32 r, a, 33, b; ret; }
.func (.reg .b32 r) fold(.reg .b32 a, .reg .b32 n) {
  .reg .pred p; .reg .b32 m, t; .local .b32 kept;
  and.b32 m, n, 3; xor.b32 r, a, n; setp.eq.u32 p, m, 0; @p ret;
  st.local.b32 [kept], r; sub.u32 m, m, 1; shl.b32 t, a, 1; call (t), fold, (t, m);
  ld.local.b32 r, [kept]; add.u32 r, r, t; ret;
}
.func (.reg .b32 r) swap(.reg .b64 p, .reg .b32 a) { ld.u32 r, [p]; st.u32 [p], a; ret; }
)";

/// Like nvcc, it mostly writes each register once, so that values stay regular; a few variables change throughout.
class Writer {
 public:
  Writer(uint64_t seed, emulator::Dim3& block)
      : random_(seed),
        isSparse_(seed % 4 == 1),
        hasCalls_(seed % 4 == 3 || seed % 8 == 5),
        isLong_(seed % 50 == 19),
        ftz_(seed % 5 == 2 ? ".ftz" : "") {
    const std::vector<emulator::Dim3> shapes{{32},      {64},    {256},   {100},  {7},    {16, 16},
                                             {8, 8, 2}, {4, 16}, {32, 3}, {5, 7}, {48, 2}};
    block = shapes[below(shapes.size())];
    threads_ = static_cast<unsigned>(block.volume());
    reduction_ = pick({"add.u32", "max.s32", "max.u32", "or.b32", "xor.b32"});
  }

  std::string module() {
    std::string text = fmt::format(".shared .align 16 .b8 tile[{}];{}", 8 * threads_, kCallees);
    for (unsigned count = hasCalls_ ? 1 + below(3) : 0; count-- > 0;) text += function();
    return text + kernel();
  }

 private:
  struct Function {
    std::string name;
    bool needsAllThreads;
  };

  static constexpr unsigned kVariables = 4;
  static constexpr unsigned kLocalBytes = 32;
  // Of a thread's output, after four words for any store and four for the variables.
  static constexpr unsigned kCommonWord = 8;
  static constexpr unsigned kAtomicWords = 10;
  static constexpr unsigned kFirstResult = 12;

  void prologue() {
    next_ = 0;
    text_.clear();
    values_.clear();
    line("ld.param.u64 %rd0, [output]; ld.param.u64 %rd1, [input]; cvta.to.global.u64 %rd2, %rd1; mov.u32 %r0, tile");
    for (const char* name : {"%tid.x", "%tid.y", "%tid.z", "%ctaid.x", "%ntid.x", "%laneid", "%nctaid.x"})
      define("mov.u32", name);
    thread_ = define("mad.lo.u32", fmt::format("{}, %r5, %r1", define("mad.lo.u32", "%r3, %ntid.y, %r2")));
    line(fmt::format("mad.wide.u32 %rd3, {}, {}, %rd0",
                     define("mad.lo.u32", fmt::format("%r4, {}, {}", threads_, thread_)),
                     4 * RandomKernel::kOutputWords));
    for (unsigned n = 0; n < kVariables; ++n) line(fmt::format("mov.u32 %v{}, {}", n, value()));
    for (unsigned n = 0; n < kVariables; ++n) values_.push_back(fmt::format("%v{}", n));
    for (unsigned n = 0; n < kLocalBytes; n += 4) line(fmt::format("st.local.u32 [own+{}], {}", n, value()));
  }

  std::string body() const {
    return fmt::format(
        "{{ .reg .pred %p<{0}>; .reg .b32 %r<{0}>, %v<4>; .reg .f32 %f<{0}>; .reg .b64 %rd<{0}>;\n"
        ".local .align 16 .b8 own[{1}];\n{2}end: ret; }}\n",
        next_ + 4, kLocalBytes, text_);
  }

  std::string kernel() {
    prologue();
    statements(isLong_ ? 150 : 12 + below(20), 0, !isSparse_);
    if (isSparse_) chase();
    line("st.global.v4.u32 [%rd3+16], {%v0, %v1, %v2, %v3}");
    for (unsigned word = kFirstResult; word < RandomKernel::kOutputWords; ++word) store(word, value());
    return ".visible .entry random(.param .u64 output, .param .u64 input)" + body();
  }

  /// It may call those before it, and may return early.
  std::string function() {
    prologue();
    define("ld.param." + pick({"u32", "s8", "u16"}), pick({"[given]", "[given]", "[given+4]"}));
    if (below(4) == 0) define("ld.param.u16", "[given+6]");  // Such a parameter cannot become registers.
    line("st.param.b32 [result], " + value());
    const Function made{"f" + std::to_string(functions_.size()), !isSparse_ && below(2) == 0};
    statements(isLong_ ? 40 : 2 + below(6), 0, made.needsAllThreads);
    line("st.param.b32 [result], " + compute("%r", "add.s32", value() + ", %v0"));
    functions_.push_back(made);
    return fmt::format(
        ".func (.param .b32 result) {}(.param .u64 output, .param .u64 input, .param .align 8 .b8 given[8]){}",
        made.name, body());
  }

  unsigned below(size_t limit) { return static_cast<unsigned>(random_() % limit); }
  std::string pick(const Words& words) { return words[below(words.size())]; }
  void line(const std::string& text) { text_ += text + ";\n"; }
  std::string fresh(const char* prefix) {
    return prefix + std::to_string(++next_ + (prefix == std::string("%rd") ? 3 : 0));
  }
  std::string value() {
    return below(2) == 0 ? values_[values_.size() - 1 - below(std::min<size_t>(values_.size(), 3))] : pick(values_);
  }
  std::string number() {
    return pick({"0", "1", "2", "3", "4", "5", "7", "8", "15", "16", "31", "32", "33", "255", "-1", "-16", "0x7ffffff0",
                 "0x80000000"});
  }
  std::string operand() { return below(2) == 0 ? number() : value(); }
  void store(unsigned word, const std::string& what) {
    line(fmt::format("st.global.u32 [%rd3+{}], {}", 4 * word, what));
  }

  std::string compute(const char* prefix, const std::string& mnemonic, const std::string& sources) {
    std::string result = fresh(prefix);
    line(fmt::format("{} {}, {}", mnemonic, result, sources));
    return result;
  }
  std::string define(const std::string& mnemonic, const std::string& sources) {
    return values_.emplace_back(compute("%r", mnemonic, sources));
  }
  std::string pair() {
    const std::string first = value();
    return first + ", " + operand();
  }
  std::string condition() {
    const std::string mnemonic = "setp." + pick({"lt.s32", "le.u32", "gt.s32", "ge.u32", "eq.b32", "ne.s32"});
    return compute("%p", mnemonic, pair());
  }

  void arithmetic() {
    const std::string mnemonic =
        pick({"add.s32", "add.s32", "sub.s32", "mul.lo.s32", "shl.b32", "shr.u32", "shr.s32", "and.b32", "or.b32",
              "xor.b32", "min.s32", "max.u32", "div.s32", "rem.u32", "mul.hi.u32", "add.sat.s32"});
    if (below(12) == 0) {
      define("bfe." + pick({"s32", "u32"}), value() + pick({", 0, 8", ", 5, 27", ", 30, 4"}));
    } else if (below(8) == 0) {
      const std::string other = pick({"prmt.b32", "sad.s32", "dp4a.u32.s32", "lop3.b32"});
      const std::string sources =
          pair() + ", " + (other == "prmt.b32" ? pick({"0x3210", "0x7c19", "0x40e5"}) : value());
      define(other, other == "lop3.b32" ? sources + ", " + std::to_string(below(256)) : sources);
    } else if (below(8) == 0) {  // One divisor for the warp, which is not known in advance.
      const std::string divisor = compute("%r", "mad.lo.s32", "%r4, " + number() + ", " + number());
      define(pick({"div.s32", "div.u32", "rem.s32", "rem.u32"}), value() + ", " + divisor);
    } else {
      define(mnemonic, pair());
    }
  }

  void wide() {
    const std::string sign = pick({"s", "u"});
    std::string product = compute("%rd", "mul.wide." + sign + "32", pair());
    product = compute("%rd", "add.s64", product + ", " + compute("%rd", fmt::format("cvt.{0}64.{0}32", sign), value()));
    if (below(3) == 0) {
      const auto factor = [&] { return compute("%rd", fmt::format("cvt.{0}64.{0}32", sign), value()); };
      product = compute("%rd", "mad.lo.s64", factor() + ", " + factor() + ", " + product);
    }
    if (below(3) == 0) {
      const std::string high = fresh("%r");
      line(fmt::format("mov.b64 {{_, {}}}, {}", high, product));
      product = compute("%rd", "mov.b64", fmt::format("{{{}, {}}}", high, value()));
    }
    define("cvt.u32.u64", compute("%rd", "shr." + sign + "64", product + pick({", 0", ", 3", ", 32"})));
  }

  void real() {
    const auto source = [&] { return compute("%f", below(3) == 0 ? "mov.b32" : "cvt.rn.f32.s32", value()); };
    std::string result = source();
    for (unsigned n = below(3); n < 3; ++n) {
      const std::string mnemonic =
          pick({"add", "mul", "sub", "div.rn", "min", "mul.rz", "div.approx"}) + pick({ftz_, ftz_, ftz_, "", ".ftz"});
      result = compute("%f", mnemonic + ".f32", result + ", " + source());
    }
    if (below(3) == 0) {
      result = compute("%f", "fma.rm.f32",
                       compute("%f", "cvt.sat.f32.f32", result) + pick({", 252.0", ", -0.3", ", 1e-40"}) +
                           pick({", 12582913.0", ", -1.5"}));
    }
    if (below(2) == 0)
      result = compute("%f", pick({"ex2", "lg2", "sin", "cos"}) + ".approx" + pick({"", ".ftz"}) + ".f32", result);
    define(below(2) == 0 ? "mov.b32" : "cvt.rzi.s32.f32", result);
  }

  /// A high word of all ones makes a NaN, whose payload must be passed on as the interpreter does.
  void doubles() {
    const auto source = [&] {
      return below(4) == 0 ? compute("%rd", "mov.b64", '{' + value() + ", " + operand() + '}')
                           : compute("%rd", "cvt.rn.f64.s32", value());
    };
    Words known{source(), source(), source()};
    for (unsigned n = 1 + below(6); n-- > 0;) {
      const std::string mnemonic = pick({"add", "sub", "mul.rn", "div.rn", "fma.rn", "fma.rn", "neg", "mov", "max"});
      std::string sources = known.back();
      if (mnemonic != "neg" && mnemonic != "mov") sources += ", " + pick(known);
      if (mnemonic == "fma.rn") sources += ", " + pick(known);
      const std::string result = below(4) == 0 ? pick(known) : fresh("%rd");
      line(fmt::format("{}.f64 {}, {}", mnemonic, known.emplace_back(result), sources));
    }
    const std::string last = pick({"mov.b64", "mov.b64", "rcp.approx.ftz.f64", "rsqrt.approx.ftz.f64",
                                   "cvt.rmi.f64.f64", "cvt.rzi.s64.f64", "cvt.rni.u64.f64"});
    line(fmt::format("mov.b64 {{%v3, {}}}, {}", values_.emplace_back(fresh("%r")), compute("%rd", last, known.back())));
    define("cvt.rzi." + pick({"s32", "u32", "s16"}) + ".f64", pick(known));
  }

  void load() {
    // Either mask keeps the index in range. The short one often leaves it regular.
    const std::string index = below(2) == 0 ? compute("%r", "and.b32", value() + ", 255")
                                            : compute("%r", "add.s32", pick({"%r1", "%r2", thread_}) + ", %r4");
    const unsigned form = below(4);
    const std::string address =
        compute("%rd", "mad.wide.s32", fmt::format("{}, {}, %rd2", index, std::array{4, 12, 1, 16}[form]));
    const std::string place = fmt::format("[{}+{}]", address, 16 * below(8));
    if (form < 3) {
      define(form == 2 ? "ld.global.s8" : "ld.global.u32", place);
    } else {
      values_.push_back(fresh("%r"));
      line(fmt::format("ld.global.v4.u32 {{_, {}, _, %v0}}, {}", values_.back(), place));
    }
  }

  void local() {
    const auto cell = [&](const char* mask) {
      return '[' +
             compute("%r", "add.s32",
                     compute("%r", "and.b32", operand() + mask) + ", " + compute("%r", "mov.u32", "own")) +
             ']';
    };
    const bool isByte = below(3) == 0;
    const std::string place = cell(isByte ? ", 31" : ", 28");
    line(fmt::format("st.local.{} {}, {}", isByte ? "u8" : "u32", place, value()));
    if (below(4) == 0) {
      const std::string wide = compute("%rd", "ld.local.u64", cell(", 24"));
      line(fmt::format("st.local.u64 {}, {}", cell(", 24"), compute("%rd", "mul.lo.u64", wide + ", 0x100000003")));
      line(fmt::format("st.local.v2.u8 {}, {{%v1, %v3}}", cell(", 30")));
    }
    if (below(2) == 0) {
      define("ld.local.s16", cell(", 30"));
    } else {
      const std::string both = cell(", 24");
      values_.push_back(fresh("%r"));
      line(fmt::format("ld.local.v2.u32 {{%v2, {}}}, {}", values_.back(), both));
    }
  }

  /// Loops of irregular loads, which make the JIT run one thread at a time. Now and then a thread leaves for the
  /// interpreter.
  void chase() {
    text_ += "mov.u32 %v3, 0;\nouter:\n";
    const std::string counter = compute("%r", "and.b32", value() + ", 7");
    text_ += "inner:\n";
    for (unsigned n = 0; n < 12; ++n) {
      const std::string index = compute("%r", "and.b32", compute("%r", "add.s32", "%v0, " + thread_) + ", 4095");
      line("ld.global.u32 %v0, [" + compute("%rd", "mad.wide.u32", index + ", 4, %rd2") + ']');
    }
    line(fmt::format("add.s32 %v1, %v1, %v0; sub.s32 {0}, {0}, 1", counter));
    line(fmt::format("@{} bra inner", compute("%p", "setp.gt.s32", counter + ", 0")));
    line(fmt::format("@{} bra awake; nanosleep.u32 0", compute("%p", "setp.ne.s32", "%v0, 5")));
    text_ += "awake:\nadd.s32 %v3, %v3, 1;\n";
    line(fmt::format("@{} bra outer", compute("%p", "setp.lt.u32", "%v3, 20")));
  }

  void exchange() {
    const std::string stride = pick({"4", "8"});
    const auto cell = [&](const std::string& index) {
      return '[' + compute("%r", "mad.lo.u32", index + ", " + stride + ", %r0") + ']';
    };
    const std::string own = cell(thread_);
    line(fmt::format("st.shared.u32 {}, {}; bar.sync 0", own, value()));
    const std::string any = cell(compute("%r", "rem.u32", fmt::format("{}, {}", value(), threads_)));
    if (below(3) == 0) line(fmt::format("red.shared.add.u32 {}, {}; bar.sync 0", any, value()));
    const std::string result = compute("%r", "mov.u32", "0");
    const std::string skip = fresh("skip");
    line(fmt::format("@{} bra {}; ld.shared.u32 {}, {}", compute("%p", "setp.lt.u32", thread_ + ", 3"), skip, result,
                     own.substr(0, own.size() - 1) + "+-" + stride + ']'));
    text_ += skip + ":\n";
    values_.push_back(result);
    define("ld.shared.u32", below(2) == 0 ? any : cell(pick({"%r1", "%r2"})));
    line("bar.sync 0");
  }

  /// On the thread's own words with any operator, or on a word that threads share.
  void atomic() {
    if (isSparse_ || below(2) == 0) {
      const std::string other = compute("%r", "rem.u32", fmt::format("{}, {}", operand(), threads_));
      const std::string address =
          compute("%rd", "mad.wide.u32", fmt::format("{}, {}, %rd0", other, 4 * RandomKernel::kOutputWords));
      return line(fmt::format("red.global.{} [{}+{}], {}", reduction_, address, 4 * kCommonWord, value()));
    }
    const std::string place = fmt::format("[%rd3+{}], ", 4 * kAtomicWords);
    const std::string atom = pick({"atom.global.", "atom."});
    if (below(4) == 0) {
      const std::string wide = compute("%rd", "mov.b64", '{' + value() + ", " + value() + '}');
      define("cvt.u32.u64", compute("%rd", atom + pick({"add.f64", "add.u64", "min.s64", "exch.b64"}), place + wide));
    } else if (below(4) == 0) {
      define(atom + "cas.b32", place + pick({"0", value()}) + ", " + value());
    } else {
      define(atom + pick({"add.f32", "add.u32", "and.b32", "inc.u32", "dec.u32", "min.s32", "exch.b32"}),
             place + value());
    }
  }

  void callThroughMemory() {
    std::string pointer = compute("%rd", "cvta.local.u64", compute("%rd", "mov.u64", "own"));
    if (below(2) == 0) pointer = compute("%rd", "selp.b64", pointer + ", %rd3, " + condition());
    const std::string given = value();
    line(fmt::format("call ({}), swap, ({}, {})", values_.emplace_back(fresh("%r")), pick({pointer, "%rd3"}), given));
  }

  /// As nvcc writes it.
  void callWithParameters(const Function& callee) {
    text_ += "{ .param .b64 p0; .param .b64 p1; .param .align 8 .b8 p2[8]; .param .b32 back;\n";
    line(fmt::format("st.param.b64 [p0], %rd0; st.param.b64 [p1], %rd1; st.param.v2.b32 [p2], {{{}}}", pair()));
    line(fmt::format("call.uni (back), {}, (p0, p1, p2)", callee.name));
    define("ld.param.b32", "[back]");
    text_ += "}\n";
  }

  void call(bool converged) {
    if (const size_t chosen = below(functions_.size() + 1); chosen < functions_.size()) {
      if (converged || !functions_[chosen].needsAllThreads) return callWithParameters(functions_[chosen]);
    }
    if (isSparse_ || below(3) == 0) return callThroughMemory();
    const std::string arguments = pair();
    std::string callee = pick({"mix", "fold"});
    std::string targets;
    if (below(3) == 0) {
      const std::string guard = condition();
      callee = compute("%rd", "mov.u64", "mix");
      line(fmt::format("@{} mov.u64 {}, fold", guard, callee));
      targets = fresh("targets");
      line(targets + ": .calltargets mix, fold");
    }
    line(fmt::format("call ({}), {}, ({}){}{}", values_.emplace_back(fresh("%r")), callee, arguments,
                     targets.empty() ? "" : ", ", targets));
  }

  void collective() {
    if (below(3) == 0 || threads_ % emulator::kWarpSize != 0) {
      define("vote.sync.ballot.b32", condition() + ", -1");
    } else {
      const std::string mode = pick({"up", "down", "bfly", "idx"});
      define("shfl.sync." + mode + ".b32", pair() + (mode == "up" ? ", 0, -1" : ", 31, -1"));
    }
  }

  /// Values made inside do not outlive it, as they would not be defined on every path.
  void nested(unsigned depth, bool converged) {
    const size_t visible = values_.size();
    statements(1 + below(4), depth + 1, converged);
    const std::string kept = value();
    line(fmt::format("add.s32 %v{}, {}, {}", below(kVariables), kept, number()));
    values_.resize(visible);
  }

  void branch(unsigned depth) {
    const std::string other = fresh("other");
    const std::string after = fresh("after");
    line(fmt::format("@{} bra {}", condition(), other));
    nested(depth, false);
    text_ += fmt::format("bra {};\n{}:\n", after, other);
    if (below(2) == 0) nested(depth, false);
    text_ += after + ":\n";
  }

  void loop(unsigned depth, bool converged) {
    const bool isUniform = below(2) == 0;
    const std::string limit =
        isUniform ? pick({"3", depth == 0 ? "150" : "2"}) : compute("%r", "and.b32", value() + ", 3");
    const std::string counter = define("mov.u32", "0");
    const std::string head = fresh("head");
    const std::string after = fresh("after");
    text_ += fmt::format("{0}:\nadd.s32 {1}, {1}, 1;\n", head, counter);
    if (below(3) == 0) {  // The JIT hands over while a value of this block is live, and lanes wait after the loop.
      const std::string kept = compute("%r", "xor.b32", pair());
      line("nanosleep.u32 0");
      line(fmt::format("add.s32 %v0, %v0, {}", kept));
    }
    nested(depth + (limit == "150" ? 1 : 0), converged && isUniform);
    define("add.s32", "%v0, " + counter);  // It outlives the loop.
    if (!isUniform) line(fmt::format("@{} bra {}", condition(), after));
    line(fmt::format("@{} bra {}", compute("%p", "setp.lt.u32", counter + ", " + limit), head));
    text_ += after + ":\n";
  }

  void statements(unsigned count, unsigned depth, bool converged) {
    while (count-- > 0) {
      switch (below(16)) {
        case 0: wide(); break;
        case 1: below(2) == 0 ? real() : doubles(); break;
        case 2:
        case 3: load(); break;
        case 4: converged ? exchange() : store(below(4), value()); break;
        case 5:
          converged ? collective() : static_cast<void>(values_.emplace_back(compute("%r", "not.b32", value())));
          break;
        case 6: depth < 3 ? branch(depth) : arithmetic(); break;
        case 7: depth < 3 ? loop(depth, converged) : arithmetic(); break;
        case 8: {
          const std::string guard = condition();
          if (!isSparse_)
            line(below(2) == 0 ? fmt::format("@{} xor.b32 %v1, {}", guard, pair())
                               : fmt::format("@!{} st.global.u32 [%rd3], {}", guard, value()));
          define("selp.b32", pair() + ", " + guard);
          break;
        }
        case 9: local(); break;
        case 10:
        case 11: hasCalls_ ? call(converged) : arithmetic(); break;
        case 12: below(2) == 0 ? atomic() : arithmetic(); break;
        default: arithmetic();
      }
    }
    // Nothing that needs other threads follows this.
    if (depth == 0 && below(2) == 0) line(fmt::format("@{} bra end", condition()));
  }

  std::mt19937_64 random_;
  bool isSparse_;
  bool hasCalls_;
  bool isLong_;
  std::string reduction_;  ///< The one operator with which threads update each other's word.
  std::vector<Function> functions_;
  std::string ftz_;
  unsigned threads_;
  unsigned next_ = 0;
  std::string thread_;
  Words values_;
  std::string text_;
};

}  // namespace

RandomKernel::RandomKernel(uint64_t seed) : grid{3}, ptx(Writer(seed, block).module()) {}

}  // namespace cudaemu::tests
