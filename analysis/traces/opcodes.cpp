#include "analysis/traces/opcodes.h"

#include <algorithm>
#include <array>

namespace cudaemu::analysis::traces {
namespace {

using enum ptx::Opcode;

/// A SASS name that is missing is the one before it.
struct Row {
  ptx::Opcode opcode;
  std::string_view newptx;
  std::string_view integer;
  std::string_view single{};
  std::string_view wide{};
  std::string_view half{};
};

// clang-format off
constexpr Row kRows[] = {  // NOLINT(*-avoid-c-arrays)
    // PTX          newptx      integer     f32      f64      f16, bf16
    {Abs,          "ABS",      "IABS",     "FADD",  "DFMA",  "HFMA2"},
    {Add,          "ADD",      "IADD3",    "FADD",  "DADD",  "HADD2"},
    {Addc,         "ADDC",     "IADD3"},
    {Sub,          "SUB",      "IADD3",    "FADD",  "DADD",  "HADD2"},
    {Subc,         "SUBC",     "IADD3"},
    {Neg,          "NEG",      "IADD3",    "FADD",  "DFMA",  "HFMA2"},
    {Mul,          "MUL",      "IMAD",     "FMUL",  "DMUL",  "HMUL2"},
    {Mul24,        "MUL24",    "IMAD"},
    {Mad,          "MAD",      "IMAD",     "FFMA",  "DFMA",  "HFMA2"},
    {Mad24,        "MAD24",    "IMAD"},
    {Madc,         "MADC",     "IMAD"},
    {Fma,          "FMA",      "IMAD",     "FFMA",  "DFMA",  "HFMA2"},
    {Div,          "DIV",      "IMAD",     "MUFU",  "DFMA"},
    {Rem,          "REM",      "IMAD"},
    {Min,          "MIN",      "IMNMX",    "FMNMX", "DFMA",  "HFMA2"},
    {Max,          "MAX",      "IMNMX",    "FMNMX", "DFMA",  "HFMA2"},
    {Sad,          "SAD",      "VABSDIFF"},
    {Dp2a,         "MAD",      "IDP"},
    {Dp4a,         "MAD",      "IDP"},
    {Copysign,     "COPYSIGN", "LOP3"},
    {Rcp,          "RCP",      "MUFU",     "MUFU",  "DFMA"},
    {Sqrt,         "SQRT",     "MUFU",     "MUFU",  "DFMA"},
    {Rsqrt,        "RSQRT",    "MUFU",     "MUFU",  "DFMA"},
    {Sin,          "SIN",      "MUFU"},
    {Cos,          "COS",      "MUFU"},
    {Ex2,          "EX2",      "MUFU"},
    {Lg2,          "LG2",      "MUFU"},
    {Tanh,         "EX2",      "MUFU"},
    {And,          "AND",      "LOP3"},
    {Or,           "OR",       "LOP3"},
    {Xor,          "XOR",      "LOP3"},
    {Not,          "NOT",      "LOP3"},
    {Cnot,         "CNOT",     "LOP3"},
    {Lop3,         "AND",      "LOP3"},
    {Shl,          "SHL",      "SHF"},
    {Shr,          "SHR",      "SHF"},
    {Shf,          "SHL",      "SHF"},
    {Bfe,          "BFE",      "SHF"},
    {Bfi,          "BFI",      "SHF"},
    {Bmsk,         "BFI",      "SHF"},
    {Szext,        "BFE",      "SHF"},
    {Popc,         "POPC",     "POPC"},
    {Clz,          "CLZ",      "FLO"},
    {Bfind,        "BFIND",    "FLO"},
    {Fns,          "BFIND",    "FLO"},
    {Brev,         "BREV",     "BREV"},
    {Prmt,         "PRMT",     "PRMT"},
    {Selp,         "SELP",     "SEL"},
    {Slct,         "SLCT",     "SEL"},
    {Set,          "SET",      "ISETP",    "FSETP", "DSETP", "HSETP2"},
    {Setp,         "SETP",     "ISETP",    "FSETP", "DSETP", "HSETP2"},
    {Testp,        "TESTP",    "ISETP",    "FSETP", "DSETP"},
    {Isspacep,     "ISSPACEP", "ISETP"},
    {Cvt,          "CVT",      "I2I",      "F2I"},
    {CvtPack,      "CVT",      "I2I"},
    {Cvta,         "CVTA",     "IADD3"},
    {Mapa,         "CVTA",     "IADD3"},
    {Alloca,       "ADD",      "IADD3"},
    {Mov,          "MOV",      "MOV"},
    {Stacksave,    "MOV",      "MOV"},
    {Getctarank,   "MOV",      "MOV"},
    {Createpolicy, "MOV",      "MOV"},
    {Txq,          "MOV",      "MOV"},
    {Suq,          "MOV",      "MOV"},
    {Shfl,         "SHFL",     "SHFL"},
    {Movmatrix,    "SHFL",     "SHFL"},
    {Redux,        "SHFL",     "REDUX"},
    {Vote,         "VOTE",     "VOTE"},
    {Activemask,   "VOTE",     "VOTE"},
    {Elect,        "VOTE",     "VOTE"},
    {Match,        "VOTE",     "MATCH"},
    {Mma,          "FMA",      "IMMA",     "HMMA",  "DMMA"},
    {WmmaMma,      "FMA",      "IMMA",     "HMMA",  "DMMA"},
    {WgmmaMmaAsync,"FMA",      "IMMA",     "HMMA",  "DMMA"},
    {Bra,          "BRA",      "BRA"},
    {BrxIdx,       "BRA",      "BRX"},
    {Call,         "CALL",     "CALL"},
    {Ret,          "RET",      "RET"},
    {Membar,       "MOV",      "MEMBAR"},
    {Fence,        "MOV",      "MEMBAR"},
    {BarWarpSync,  "MOV",      "WARPSYNC"},
    {CpAsyncCommitGroup, "MOV", "LDGDEPBAR"},
    {CpAsyncWaitGroup,   "MOV", "DEPBAR"},
    {CpAsyncWaitAll,     "MOV", "DEPBAR"},
};
// clang-format on

struct Pair {
  std::string_view sass;
  std::string_view newptx;
};

// By Transfer, and then by Space.
// clang-format off
constexpr std::array<std::array<Pair, kSpaces>, 7> kAccesses{{
    {{{"LDG.E", "MEM_LD_GM"},    {"LDS", "MEM_LD_SM"},  {"LDL", "MEM_LD_LM"}, {"LDC", "MEM_LD_CM"}}},
    {{{"LDG.E", "MEM_LD_GM"},    {"LDSM", "MEM_LD_SM"}, {"LDL", "MEM_LD_LM"}, {"LDC", "MEM_LD_CM"}}},
    {{{"LDGSTS.E", "MEM_LD_GM"}, {"LDS", "MEM_LD_SM"},  {"LDL", "MEM_LD_LM"}, {"LDC", "MEM_LD_CM"}}},
    {{{"TEX", "MEM_LD_TM"},      {"TEX", "MEM_LD_TM"},  {"TEX", "MEM_LD_TM"}, {"TEX", "MEM_LD_TM"}}},
    {{{"STG.E", "MEM_ST_GM"},    {"STS", "MEM_ST_SM"},  {"STL", "MEM_ST_LM"}, {"STG.E", "MEM_ST_GM"}}},
    {{{"ATOMG.E", "ATOM_GM"},    {"ATOMS", "ATOM_SM"},  {"LDL", "MEM_LD_LM"}, {"ATOMG.E", "ATOM_GM"}}},
    {{{"RED.E", "RED_GM"},       {"ATOMS", "RED_SM"},   {"STL", "MEM_ST_LM"}, {"RED.E", "RED_GM"}}},
}};
// clang-format on

std::vector<std::string_view> wordsOf(std::string_view text) {
  std::vector<std::string_view> words;
  for (; !text.empty(); text.remove_prefix(words.back().size() + 1)) words.push_back(text.substr(0, text.find(' ')));
  return words;
}

/// ADD becomes ADD64, and ATOM_GM becomes ATOM64_GM, if there is such an opcode.
std::string newptxName(std::string_view name, const ptx::Mnemonic& mnemonic) {
  const bool isWide = std::ranges::any_of(mnemonic.types, [](ptx::Type type) { return ptx::bitsOf(type) == 64; });
  const std::string wide = std::string(name).insert(std::min(name.find('_'), name.size()), "64");
  return isWide && std::ranges::count(newptxNames(), wide) != 0 ? wide : std::string(name);
}

std::string_view sassName(const Row& row, ptx::Type type) {
  const std::string_view single = row.single.empty() ? row.integer : row.single;
  if (!ptx::isFloat(type)) return row.integer;
  if (type == ptx::Type::F32) return single;
  const std::string_view own = type == ptx::Type::F64 ? row.wide : row.half;
  return own.empty() ? single : own;
}

}  // namespace

std::optional<Transfer> transferOf(const ptx::Instruction& instruction) {
  const ptx::Space space = instruction.mnemonic->space();
  if (space == ptx::Space::Param) return std::nullopt;
  switch (instruction.opcode()) {
    case Ld:
    case Ldu:
    case Suld:
    case WmmaLoad: return Transfer::Load;
    case Ldmatrix: return Transfer::MatrixLoad;
    case CpAsync: return Transfer::AsyncLoad;
    case CpAsyncBulk:
    case CpAsyncBulkTensor: return space == ptx::Space::Global ? Transfer::Store : Transfer::AsyncLoad;
    case Tex:
    case Tld4: return Transfer::TextureLoad;
    case St:
    case StAsync:
    case Sust:
    case Stmatrix:
    case WmmaStore: return Transfer::Store;
    case Atom: return Transfer::Atomic;
    case Red:
    case RedAsync:
    case Sured:
    case CpReduceAsyncBulk:
    case CpReduceAsyncBulkTensor: return Transfer::Reduction;
    default: return std::nullopt;
  }
}

Opcodes opcodesOf(const ptx::Instruction& instruction) {
  const ptx::Mnemonic& mnemonic = *instruction.mnemonic;
  const ptx::Family family = ptx::factsOf(mnemonic.opcode).family;
  if (family == ptx::Family::Video) return {"VABSDIFF", "VADD"};
  const bool movesParameter = family == ptx::Family::Memory && mnemonic.space() == ptx::Space::Param;
  const Row* row = std::ranges::find(kRows, movesParameter ? Mov : mnemonic.opcode, &Row::opcode);
  if (row == std::end(kRows)) return {};
  // The last type is that of the sources, or of a matrix operation's accumulator or inputs.
  const ptx::Type type = mnemonic.types.empty() ? ptx::Type::B32 : mnemonic.types.back();
  Opcodes opcodes{sassName(*row, type), newptxName(row->newptx, mnemonic), ptx::isFloat(type)};
  if (opcodes.sass == "IMMA") opcodes.newptx = "MAD";
  if (opcodes.sass == "LOP3" && type == ptx::Type::Pred) opcodes.sass = "PLOP3";
  if (mnemonic.opcode == Cvt && ptx::isFloat(mnemonic.types.empty() ? type : mnemonic.types[0]))
    opcodes = {opcodes.isFloat ? "F2F" : "I2F", opcodes.newptx, true};
  if (mnemonic.opcode == Mov && instruction.operands.back().is(ptx::Operand::Kind::Special)) opcodes.sass = "S2R";
  return opcodes;
}

Opcodes opcodesOf(const ptx::Instruction& instruction, Transfer transfer, Space space) {
  const Pair pair = kAccesses[static_cast<size_t>(transfer)][static_cast<size_t>(space)];
  const ptx::Mnemonic& mnemonic = *instruction.mnemonic;
  return {mnemonic.opcode == Tld4 ? "TLD4" : pair.sass, newptxName(pair.newptx, mnemonic),
          !mnemonic.types.empty() && ptx::isFloat(mnemonic.types[0])};
}

const std::vector<std::string_view>& newptxNames() {
  static const auto& names = *new std::vector(wordsOf(
      "INVALID ABS ABS64 ADD ADD64 ADDC AND AND64 ATOM_GM ATOM_SM ATOM64_GM ATOM64_SM BAR_ARRIVE BAR_SYNC BAR_RED "
      "BFE BFE64 BFI BFI64 BFIND BFIND64 BRA BREV BREV64 BRKPT CALL CLZ CLZ64 CNOT CNOT64 COPYSIGN COPYSIGN64 COS "
      "CVT CVT64 CVTA CVTA64 DIV DIV64 EX2 EXIT FMA FMA64 ISSPACEP LD LD64 LDU LDU64 LG2 MAD24 MAD MAD64 MADC "
      "MADC64 MAX MAX64 MEMBAR_CTA MEMBAR_GL MEMBAR_SYS MIN MIN64 MOV MOV64 MUL24 MUL MUL64 NEG NEG64 NOT NOT64 OR "
      "OR64 PMEVENT POPC POPC64 PREFETCH PREFETCHU PRMT RCP RCP64 RED_GM RED_SM RED64_GM RED64_SM REM REM64 RET "
      "RSQRT RSQRT64 SAD SAD64 SELP SELP64 SET SET64 SETP SETP64 SHFL SHFL64 SHL SHL64 SHR SHR64 SIN SLCT SLCT64 "
      "SQRT SQRT64 ST ST64 SUB SUB64 SUBC SULD SULD64 SURED SURED64 SUST SUST64 SUQ TESTP TESTP64 TEX TLD4 TXQ TRAP "
      "VABSDIFF VADD VMAD VMAX VMIN VSET VSHL VSHR VSUB VOTE XOR XOR64 RECONVERGE PHI MEM_LD_GM MEM_LD_LM MEM_LD_SM "
      "MEM_LD_CM MEM_LD_TM MEM_LD_PM MEM_LDU_GM MEM_ST_GM MEM_ST_LM MEM_ST_SM DATA_XFER_GM DATA_XFER_LM "
      "DATA_XFER_SM "));
  return names;
}

const std::vector<std::string_view>& nvbitNames() {
  static const auto& names = *new std::vector(wordsOf(
      "FADD FADD32I FCHK FFMA32I FFMA FMNMX FMUL FMUL32I FSEL FSET FSETP FSWZADD MUFU HADD2 HADD2_32I HFMA2 "
      "HFMA2_32I HMMA HMUL2 HMUL2_32I HSET2 HSETP2 DADD DFMA DMUL DSETP BMMA BMSK BREV FLO IABS IADD IADD3 IADD32I "
      "IDP IDP4A IMAD IMMA IMNMX IMUL IMUL32I ISCADD ISCADD32I ISETP LEA LOP LOP3 LOP32I POPC SHF SHL SHR VABSDIFF "
      "VABSDIFF4 F2F F2I I2F I2I I2IP FRND MOV MOV32I MOVM PRMT SEL SGXT SHFL PLOP3 PSETP P2R R2P LD LDC LDG LDL "
      "LDS LDSM ST STG STL STS MATCH QSPC ATOM ATOMS ATOMG RED CCTL CCTLL ERRBAR MEMBAR CCTLT R2UR S2UR UBMSK UBREV "
      "UCLEA UFLO UIADD3 UIADD3_64 UIMAD UISETP ULDC ULEA ULOP ULOP3 ULOP32I UMOV UP2UR UPLOP3 UPOPC UPRMT UPSETP "
      "UR2UP USEL USGXT USHF USHL USHR VOTEU TEX TLD TLD4 TMML TXD TXQ SUATOM SULD SURED SUST BMOV BPT BRA BREAK "
      "BRX BRXU BSSY BSYNC CALL EXIT JMP JMX JMXU KILL NANOSLEEP RET RPCMOV RTT WARPSYNC YIELD B2R BAR CS2R DEPBAR "
      "GETLMEMBASE LEPC NOP PMTRIG R2B S2R SETCTAID SETLMEMBASE VOTE "));
  return names;
}

}  // namespace cudaemu::analysis::traces
