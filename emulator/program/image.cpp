#include "emulator/program/image.h"

#include <algorithm>
#include <cstring>
#include <set>
#include <utility>

#include "emulator/memory/address_space.h"
#include "emulator/program/device.h"
#include "emulator/program/kernel.h"
#include "ptx/parser/parser.h"

namespace cudaemu::emulator {

using Kind = ptx::Operand::Kind;

Image::Image(Device& device, std::shared_ptr<const ptx::Module> module, ImageOptions options)
    : device_(device),
      module_(std::move(module)),
      options_(std::move(options)),
      codeBase_(device.machine.memory.reserveCode(module_->functions.size())) {
  const auto forEachVariable = [&](const auto& visit) {
    for (const ptx::Variable& variable : module_->variables) visit(variable, nullptr);
    for (const ptx::Function& function : module_->functions) {
      for (const ptx::Variable& variable : function.variables) visit(variable, &function);
    }
  };
  forEachVariable([&](const ptx::Variable& variable, const ptx::Function*) { place(variable); });
  forEachVariable([&](const ptx::Variable& variable, const ptx::Function* owner) { initialise(variable, owner); });
}

Image::~Image() { release(); }

void Image::release() {
  for (Allocation* allocation : owned_) device_.machine.memory.free(*allocation);
}

void Image::place(const ptx::Variable& variable) {
  if (variable.space != ptx::Space::Global && variable.space != ptx::Space::Const) return;
  if (const auto shared = options_.sharedVariables.find(variable.name); shared != options_.sharedVariables.end()) {
    allocations_[&variable] = shared->second;
    return;
  }
  if (variable.linkage == ptx::Linkage::Extern) return;
  MemoryKind kind = variable.managed ? MemoryKind::Managed : MemoryKind::Variable;
  if (variable.space == ptx::Space::Const) kind = MemoryKind::Constant;
  Allocation* allocation = device_.machine.memory.allocate(
      {.kind = kind, .size = variable.size(), .device = device_.ordinal, .name = variable.name});
  if (allocation == nullptr) {
    release();
    throw std::bad_alloc();
  }
  owned_.push_back(allocations_[&variable] = allocation);
}

void Image::initialise(const ptx::Variable& variable, const ptx::Function* owner) {
  Allocation* allocation = allocationOf(variable);
  if (allocation == nullptr || variable.initializer.empty() || options_.sharedVariables.contains(variable.name)) return;
  std::memcpy(allocation->bytes, variable.initializer.data(), variable.initializer.size());
  for (const ptx::Relocation& relocation : variable.relocations) {
    const ptx::Operand& target = relocation.target;
    auto address = static_cast<uint64_t>(target.value);
    if (target.is(Kind::Function)) {
      address += functionAddress(target.index);
    } else if (const Allocation* pointee =
                   allocationOf((target.is(Kind::Global) ? module_->variables : owner->variables)[target.index])) {
      address += pointee->base;
    }
    if (relocation.byte >= 0) address = address >> 8 * relocation.byte & 0xff;
    std::memcpy(allocation->bytes + relocation.offset, &address, std::min(ptx::bytesOf(variable.type), 8U));
  }
}

void Image::findAddressTaken() {
  std::set<uint32_t> taken;
  const auto note = [&](const ptx::Operand& operand) {
    if (operand.is(Kind::Function) && !module_->functions[operand.index].isKernel)
      taken.insert(definitionOf(operand.index));
  };
  for (const auto& [variable, allocation] : allocations_) {
    for (const ptx::Relocation& relocation : variable->relocations) note(relocation.target);
  }
  const auto search = [&](const ptx::Function& function) {
    for (const ptx::Instruction& instruction : function.instructions) {
      if (instruction.opcode() != ptx::Opcode::Call) std::ranges::for_each(instruction.operands, note);
    }
  };
  options_.lazy ? options_.lazy->forEachFunction(search) : void(std::ranges::for_each(module_->functions, search));
  addressTaken_.emplace(taken.begin(), taken.end());
}

/// After this, the module has the body of each function that the kernel can call.
void Image::readReachable(uint32_t kernel) {
  std::set<uint32_t> reached;
  bool callsIndirectly = false;
  for (std::vector pending{kernel}; !pending.empty();) {
    const uint32_t index = pending.back();
    pending.pop_back();
    if (!reached.insert(index).second) continue;
    if (options_.lazy) options_.lazy->readBody(index);
    for (const ptx::Instruction& instruction : module_->functions[index].instructions) {
      const ptx::Operand* callee = instruction.opcode() == ptx::Opcode::Call ? calleeOf(instruction) : nullptr;
      if (callee == nullptr) continue;
      if (callee->is(Kind::Function)) {
        pending.push_back(definitionOf(callee->index));
      } else if (!std::exchange(callsIndirectly, true)) {
        if (!addressTaken_) findAddressTaken();
        pending.insert(pending.end(), addressTaken_->begin(), addressTaken_->end());
      }
    }
  }
}

Kernel* Image::kernel(std::string_view name) {
  const std::scoped_lock lock(mutex_);
  if (const auto known = kernels_.find(name); known != kernels_.end()) return known->second.get();
  const ptx::Function* function = module_->findFunction(name);
  if (function == nullptr || !function->isKernel || !function->hasBody) return nullptr;
  const auto index = static_cast<uint32_t>(function - module_->functions.data());
  readReachable(index);
  return kernels_.emplace(name, std::make_unique<Kernel>(*this, index)).first->second.get();
}

std::span<const LocalArray> Image::localArraysOf(uint32_t index) {
  if (device_.machine.findLocalArrays == nullptr) return {};
  if (!localArrays_) localArrays_ = device_.machine.findLocalArrays(*module_);
  return (*localArrays_)[index];
}

Allocation* Image::variable(std::string_view name) const {
  const auto found = std::ranges::find(module_->variables, name, &ptx::Variable::name);
  return found == module_->variables.end() ? nullptr : allocationOf(*found);
}

Allocation* Image::allocationOf(const ptx::Variable& variable) const {
  const auto found = allocations_.find(&variable);
  return found == allocations_.end() ? nullptr : found->second;
}

uint32_t Image::definitionOf(uint32_t index) const {
  const auto alias = module_->aliases.find(index);
  return alias == module_->aliases.end() ? index : alias->second;
}

uint64_t Image::functionAddress(uint32_t index) const {
  return codeBase_ + definitionOf(index) * AddressSpace::kFunctionStride;
}

uint32_t Image::functionAt(uint64_t address) const {
  const uint64_t index = (address - codeBase_) / AddressSpace::kFunctionStride;
  return address % AddressSpace::kFunctionStride == 0 && index < module_->functions.size()
             ? static_cast<uint32_t>(index)
             : ptx::kNone;
}

}  // namespace cudaemu::emulator
