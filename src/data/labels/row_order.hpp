#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

namespace tg::labels {

/// For each sample, the index of its id. That is known if the ids are whole numbers that count up
/// from any start, in any order.
std::optional<std::vector<size_t>> order_by_ids(std::span<const std::string> ids);

/// Whether the ids ascend, as text or by the numbers in them. Those that count up but are sorted
/// as text, such as s0, s1, s10, s2, leave open which order the samples have, and so do not.
bool are_ascending(std::span<const std::string> ids);

}  // namespace tg::labels
