#include "data/labels/row_order.hpp"

#include <algorithm>
#include <cstring>

#include "data/labels/table.hpp"

namespace tg::labels {

std::optional<std::vector<size_t>> order_by_ids(std::span<const std::string> ids) {
  std::vector<int64_t> numbers;
  for (const std::string& id : ids) {
    const std::optional<int64_t> number = parse_whole(id);
    if (!number || *number < 0) return std::nullopt;
    numbers.push_back(*number);
  }
  if (numbers.empty()) return std::nullopt;
  const int64_t first = std::ranges::min(numbers);
  std::vector<size_t> order(ids.size(), SIZE_MAX);
  for (size_t index = 0; index < ids.size(); ++index) {
    const auto sample = static_cast<size_t>(numbers[index] - first);
    if (sample >= order.size() || order[sample] != SIZE_MAX) return std::nullopt;
    order[sample] = index;
  }
  return order;
}

bool are_ascending(std::span<const std::string> ids) {
  const auto by_numbers = [](const std::string& a, const std::string& b) {
    return strverscmp(a.c_str(), b.c_str()) < 0;
  };
  if (std::ranges::is_sorted(ids, by_numbers)) return true;
  std::vector<std::string> digits(ids.begin(), ids.end());
  for (std::string& id : digits) std::erase_if(id, [](char c) { return c < '0' || c > '9'; });
  return std::ranges::is_sorted(ids) && !order_by_ids(digits);
}

}  // namespace tg::labels
