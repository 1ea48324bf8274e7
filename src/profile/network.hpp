#pragma once

#include <map>

#include "profile/tensors.hpp"

namespace tg::profile {

/// A model as its user thinks of it: a node for each layer and device, in the order in which they
/// run. What the compiler, the profile and the quantiser say of a layer meets here, by its name.
class Network {
 public:
  static constexpr int kNone = -1;

  struct Entry {
    LayerRow row;
    std::vector<int> inputs;  ///< The earlier entries that this one reads.
    /// The layers of one cascade, whose kernels alternate stripe by stripe, share a number.
    int fusion_group = kNone;
    Layer cost;  ///< The sum of its rows in the profile.
    double start = 0;
    double end = 0;
    bool is_timed = false;
  };

  /// `source` is the graph whose layers `rows` are.
  Network(const std::vector<LayerRow>& rows, const Graph& source, const Profile* profile);
  /// In a file that came compiled, only the addresses tell which layer reads which.
  Network(const Profile& profile, const std::vector<Buffer>& tensors);

  const std::vector<Entry>& entries() const { return entries_; }
  /// The entry for a row of the profile; kNone for call overhead.
  int of_layer(int layer) const { return of_layer_[layer]; }
  /// The last entry that computes the layer of that name, or that it was folded into; else kNone.
  int named(const std::string& name) const;

 private:
  int add(const LayerRow& row);
  void link(int from, int to);
  void link_as_in(const Graph& source);
  void add_costs(const Profile& profile);
  void add_times(const Call& call);

  std::vector<Entry> entries_;
  std::map<std::pair<std::string, std::string>, int> by_name_and_device_;
  std::map<std::string, int> by_name_;
  std::vector<int> of_layer_;
  int fusion_groups_ = 0;
};

}  // namespace tg::profile
