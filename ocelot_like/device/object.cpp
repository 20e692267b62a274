#include "ocelot_like/device/object.h"

#include <utility>
#include <vector>

#include "ocelot_like/device/state.h"

namespace cudaemu::device {

Object::~Object() {
  if (handle_.value != nullptr) state().handles.entries.erase(handle_.value);
}

Handle Object::handle() {
  if (handle_.value == nullptr) {
    handle_.value = reinterpret_cast<void*>(state().handles.last += 16);
    state().handles.entries.emplace(handle_.value, HandleTable::Entry{this});
  }
  return handle_;
}

Handle Object::publish(const Context* owner) {
  state().handles.entries.at(handle().value) = {this, shared_from_this(), owner};
  return handle_;
}

void Object::publishAs(void* address, const Context* owner) {
  if (const auto stale = find(address)) stale->retire();
  state().handles.entries[handle_.value = address] = {this, shared_from_this(), owner};
}

void Object::disown() { const auto kept = std::move(state().handles.entries.at(handle_.value).kept); }

void Object::retire() { const auto entry = state().handles.entries.extract(std::exchange(handle_.value, nullptr)); }

std::shared_ptr<Object> Object::find(const void* handle) {
  const auto found = state().handles.entries.find(handle);
  return found == state().handles.entries.end() ? nullptr : found->second.object->shared_from_this();
}

void Object::retireAllOf(const Context& owner) {
  std::vector<std::shared_ptr<Object>> owned;
  for (const auto& [handle, entry] : state().handles.entries) {
    if (entry.owner == &owner) owned.push_back(entry.kept);
  }
  for (const auto& object : owned) object->retire();
}

}  // namespace cudaemu::device
