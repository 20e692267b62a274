#include "ocelot_like/model/object.h"

#include <unordered_map>
#include <utility>
#include <vector>

namespace cudaemu::model {
namespace {

struct Entry {
  Object* object;
  std::shared_ptr<Object> kept{};
  const Context* owner = nullptr;
};

struct Table {
  std::unordered_map<const void*, Entry> entries;
  uintptr_t next = 0x1fe0'0000'0000;  // Nothing is mapped here, so no handle equals a kernel's host stub.
};

Table& table() { return immortal<Table>(); }

}  // namespace

Object::~Object() {
  if (handle_.value != nullptr) table().entries.erase(handle_.value);
}

Handle Object::handle() {
  if (handle_.value == nullptr) {
    handle_.value = reinterpret_cast<void*>(table().next += 16);
    table().entries.emplace(handle_.value, Entry{this});
  }
  return handle_;
}

Handle Object::publish(const Context* owner) {
  table().entries.at(handle().value) = {this, shared_from_this(), owner};
  return handle_;
}

void Object::disown() { const auto kept = std::move(table().entries.at(handle_.value).kept); }

void Object::retire() { const auto entry = table().entries.extract(std::exchange(handle_.value, nullptr)); }

std::shared_ptr<Object> Object::find(const void* handle) {
  const auto found = table().entries.find(handle);
  return found == table().entries.end() ? nullptr : found->second.object->shared_from_this();
}

void Object::retireAllOf(const Context& owner) {
  std::vector<std::shared_ptr<Object>> owned;
  for (const auto& [handle, entry] : table().entries) {
    if (entry.owner == &owner) owned.push_back(entry.kept);
  }
  for (const auto& object : owned) object->retire();
}

}  // namespace cudaemu::model
