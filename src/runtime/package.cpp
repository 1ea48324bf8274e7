#include "runtime/package.hpp"

#include <xxhash.h>

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/math.hpp"
#include "base/text.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/npu_call.hpp"
#include "graph/text.hpp"
#include "isa/instruction_set.hpp"

namespace tg {
namespace {

constexpr std::string_view kMagic = "\x89TGX\r\n\x1A\n";
constexpr uint32_t kVersion = 1;
constexpr size_t kSectionAlignment = 64;

struct Header {
  char magic[8];
  uint32_t version;
  uint32_t sections;
  uint64_t file_bytes;
  uint64_t checksum;  ///< XXH3, of all that follows the header.
};

struct SectionEntry {
  char name[16];  ///< Padded with zeros.
  uint64_t offset;
  uint64_t size;
};

uint64_t checksum(ByteSpan file) {
  return XXH3_64bits(file.data() + sizeof(Header), file.size() - sizeof(Header));
}

Header checked_header(ByteSpan file) {
  if (!as_text(file).starts_with(kMagic)) bad_input("it is not a Tensorglass package");
  if (file.size() < sizeof(Header)) bad_input("the package is cut short");
  const auto header = load<Header>(file.data());
  if (header.version != kVersion) {
    bad_input(
        "the package has format version {}, and this release reads version {}; update Tensorglass, "
        "or compile the model again",
        header.version, kVersion);
  }
  if (header.file_bytes != file.size()) {
    bad_input("the package should have {} bytes, but has {}", header.file_bytes, file.size());
  }
  if (header.checksum != checksum(file) ||
      header.sections > (file.size() - sizeof(Header)) / sizeof(SectionEntry)) {
    bad_input("the package is damaged: its checksum does not match");
  }
  return header;
}

ByteSpan find_section(ByteSpan file, const Header& header, std::string_view name) {
  for (size_t i = 0; i < header.sections; ++i) {
    const auto entry = load<SectionEntry>(&file[sizeof(Header) + i * sizeof(SectionEntry)]);
    if (std::string_view(entry.name, strnlen(entry.name, sizeof entry.name)) != name) continue;
    if (entry.offset > file.size() || entry.size > file.size() - entry.offset) {
      bad_input("the package's section {} lies outside the file", quote(name));
    }
    return file.subspan(entry.offset, entry.size);
  }
  bad_input("the package has no section {}", quote(name));
}

const Node* first_npu_call(const Graph& graph) {
  const auto found = std::find_if(graph.nodes.begin(), graph.nodes.end(),
                                  [](const Node& node) { return node.as<ops::NpuCall>(); });
  return found == graph.nodes.end() ? nullptr : &*found;
}

/// Constants that the model stores quantised become Converts of those numbers again, which are
/// folded when the package is run. So the CPU computes it just as it does the model.
Graph with_origins(Graph graph) {
  std::vector<Node> converts;
  for (ValueId id = 0, end = static_cast<ValueId>(graph.values.size()); id < end; ++id) {
    const std::optional<Tensor> origin = std::exchange(graph.values[id].origin, std::nullopt);
    if (!origin) continue;
    graph.values[id].data.reset();
    const std::string name = graph.values[id].name;
    converts.push_back(
        {std::make_shared<ops::Convert>(), {graph.add_constant(name, *origin)}, {id}, {name}});
  }
  graph.nodes.insert(graph.nodes.begin(), converts.begin(), converts.end());
  return graph;
}

Target target_of(const Graph& graph) {
  const Node* call = first_npu_call(graph);
  if (!call) return load_target("cpu");
  const Value& stream = graph.values[call->inputs[ops::NpuCall::kProgram]];
  if (!stream.is_constant()) bad_input("its NPU program is not a constant");
  return target_of_stream(call->as<ops::NpuCall>()->instruction_set, *stream.data);
}

}  // namespace

bool Package::has_npu_calls() const { return first_npu_call(graph) != nullptr; }

Bytes write_package(const Package& package) {
  Bytes constants;
  const std::string graph =
      to_text(package.has_npu_calls() ? package.graph : with_origins(package.graph), constants);
  const std::pair<std::string_view, ByteSpan> sections[] = {
      {"target.name", as_bytes(package.target.name)},
      {"target", as_bytes(package.target.text)},
      {"graph", as_bytes(graph)},
      {"constants", constants}};
  Bytes file(sizeof(Header) + std::size(sections) * sizeof(SectionEntry));
  for (size_t i = 0; i < std::size(sections); ++i) {
    const auto& [name, contents] = sections[i];
    file.resize(round_up(file.size(), kSectionAlignment));
    SectionEntry entry{{}, file.size(), contents.size()};
    name.copy(entry.name, sizeof entry.name);
    store(&file[sizeof(Header) + i * sizeof entry], entry);
    append_bytes(file, contents);
  }
  Header header{{}, kVersion, std::size(sections), file.size(), checksum(file)};
  kMagic.copy(header.magic, sizeof header.magic);
  store(file.data(), header);
  return file;
}

Package read_package(ByteSpan file) {
  const Header header = checked_header(file);
  const auto section = [&](std::string_view name) { return find_section(file, header, name); };
  return {in_context([] { return "its graph"; },
                     [&] { return parse_graph(as_text(section("graph")), section("constants")); }),
          in_context([] { return "its target"; },
                     [&] {
                       return parse_target(std::string(as_text(section("target.name"))),
                                           as_text(section("target")));
                     })};
}

bool is_package(const std::string& path, ByteSpan file) {
  return as_text(file).starts_with(kMagic.substr(0, 4)) || path.ends_with(".tgx");
}

Package open_file(const std::string& path, const ReadOptions& options) {
  const MappedFile mapped(path);
  const ByteSpan file = mapped.bytes();
  const auto name = [&] { return printable(path); };
  if (is_package(path, file)) {
    if (!options.shapes.empty())
      bad_input("{}: a package's shapes are fixed; leave out --shape", name());
    return in_context(name, [&] { return read_package(file); });
  }
  ReadOptions evicting = options;
  evicting.copied = [&] { mapped.evict(); };
  Graph graph = read_model(path, file, evicting);
  Target target = in_context(name, [&] { return target_of(graph); });
  return {std::move(graph), std::move(target)};
}

}  // namespace tg
