#include "ocelot_like/device/launch_attributes.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "ocelot_like/device/state.h"

namespace cudaemu::device {
namespace {

struct AttributeRule {
  cudaLaunchAttributeID id;
  unsigned holders;
  /// The bounds of a value that is one number.
  int least = INT32_MIN;
  int most = INT32_MAX;
};

constexpr unsigned kOfAll = kOfLaunch | kOfStream | kOfNode;

constexpr AttributeRule kAttributeRules[] = {
    {cudaLaunchAttributeIgnore, kOfLaunch},
    {cudaLaunchAttributeAccessPolicyWindow, kOfAll},
    {cudaLaunchAttributeCooperative, kOfLaunch | kOfNode},
    {cudaLaunchAttributeSynchronizationPolicy, kOfStream, cudaSyncPolicyAuto, cudaSyncPolicyBlockingSync},
    {cudaLaunchAttributeClusterDimension, kOfLaunch | kOfNode},
    {cudaLaunchAttributeClusterSchedulingPolicyPreference, kOfLaunch | kOfNode, 0, 2},
    {cudaLaunchAttributeProgrammaticStreamSerialization, kOfLaunch},
    {cudaLaunchAttributeProgrammaticEvent, kOfLaunch},
    {cudaLaunchAttributePriority, kOfAll},
    {cudaLaunchAttributeMemSyncDomainMap, kOfAll},
    {cudaLaunchAttributeMemSyncDomain, kOfAll, 0, cudaLaunchMemSyncDomainRemote},
    {cudaLaunchAttributePreferredClusterDimension, kOfLaunch},
    {cudaLaunchAttributeLaunchCompletionEvent, kOfLaunch},
    {cudaLaunchAttributeDeviceUpdatableKernelNode, kOfLaunch | kOfNode},
    {cudaLaunchAttributePreferredSharedMemoryCarveout, kOfLaunch | kOfNode, -1, 100},
    {cudaLaunchAttributeNvlinkUtilCentricScheduling, kOfAll, 0, 1},
};

const AttributeRule& ruleFor(AttributeHolder holder, cudaLaunchAttributeID id) {
  const AttributeRule* rule = std::ranges::find(kAttributeRules, id, &AttributeRule::id);
  if (rule == std::end(kAttributeRules) || (rule->holders & holder) == 0)
    fail(cudaErrorInvalidValue, fmt::format("it cannot have attribute {}", static_cast<int>(id)));
  return *rule;
}

}  // namespace

void requireAttribute(AttributeHolder holder, cudaLaunchAttributeID id) { ruleFor(holder, id); }

void requireAttribute(AttributeHolder holder, cudaLaunchAttributeID id, const cudaLaunchAttributeValue& value) {
  const AttributeRule& rule = ruleFor(holder, id);
  int number = 0;
  std::memcpy(&number, &value, sizeof number);
  bool isValid = number >= rule.least && number <= rule.most;
  if (id == cudaLaunchAttributeAccessPolicyWindow) {
    const cudaAccessPolicyWindow& window = value.accessPolicyWindow;
    isValid = window.hitRatio >= 0 && window.hitRatio <= 1 && window.missProp != cudaAccessPropertyPersisting &&
              window.num_bytes <= gpu().limit(cudaDevAttrMaxAccessPolicyWindowSize);
  } else if (id == cudaLaunchAttributeMemSyncDomainMap) {
    isValid = std::max(value.memSyncDomainMap.default_, value.memSyncDomainMap.remote) <
              gpu().limit(cudaDevAttrMemSyncDomainCount);
  }
  if (!isValid)
    fail(cudaErrorInvalidValue, fmt::format("the value of attribute {} is out of range", static_cast<int>(id)));
}

cudaLaunchAttributeValue valueIn(const LaunchAttributes& attributes, cudaLaunchAttributeID id) {
  const auto found = attributes.find(id);
  return found == attributes.end() ? cudaLaunchAttributeValue{} : found->second;
}

void inheritAttributes(LaunchAttributes& launch, const LaunchAttributes& stream) {
  for (const auto& [id, value] : stream) {
    if (id != cudaLaunchAttributeSynchronizationPolicy) launch.try_emplace(id, value);
  }
  int& priority = launch[cudaLaunchAttributePriority].priority;
  priority = std::clamp(priority, kGreatestPriority, kLeastPriority);
}

}  // namespace cudaemu::device
