#include <fmt/format.h>

#include <algorithm>

#include "deploy/c/sources.hpp"
#include "deploy/c_text.hpp"

namespace tg::c {
namespace {

constexpr const char* kCMakeLists = R"(# Written by `tensorglass compile`.
# In a CMake project, call add_subdirectory() on this folder and link `{p}`. In a Zephyr
# application, add the folder to EXTRA_ZEPHYR_MODULES.
set(sources{sources})

if(ZEPHYR_CURRENT_MODULE_DIR)
  zephyr_library_named({p})
  zephyr_library_sources(${{sources}})
  zephyr_include_directories(.)
else()
  add_library({p} STATIC ${{sources}})
  target_include_directories({p} PUBLIC .)
  target_compile_features({p} PRIVATE c_std_99)
  target_link_libraries({p} PRIVATE $<$<C_COMPILER_ID:GNU,Clang>:m>{driver})
endif()
)";

constexpr const char* kZephyrModule = R"(# Written by `tensorglass compile`.
name: {p}
build:
  cmake: .
)";

constexpr const char* kPackDescription = R"(<?xml version="1.0" encoding="UTF-8"?>
<!-- Written by `tensorglass compile`. -->
<package schemaVersion="1.7.28" xmlns:xs="http://www.w3.org/2001/XMLSchema-instance"
         xs:noNamespaceSchemaLocation="PACK.xsd">
  <vendor>Tensorglass</vendor>
  <name>{name}</name>
  <description>A neural network as C99</description>
  <url/>
  <releases>
    <release version="1.0.0">The compiled model</release>
  </releases>
{conditions}  <components>
    <component Cclass="Machine Learning" Cgroup="Tensorglass" Csub="{name}" Cversion="1.0.0"{condition}>
      <description>The model, its self-test and its kernels</description>
      <files>
{files}      </files>
    </component>
  </components>
</package>
)";

constexpr const char* kDriverCondition = R"(  <conditions>
    <condition id="Driver">
      <require Cclass="Machine Learning" Cgroup="NPU Support" Csub="Ethos-U Driver"/>
    </condition>
  </conditions>
)";

}  // namespace

std::vector<OutputFile> project_files(const std::string& prefix,
                                      std::span<const OutputFile> sources, bool calls_npu) {
  using fmt::arg;
  // A component's name has at most 32 characters, and starts with a letter or a digit.
  constexpr size_t kLongestName = 32;
  const std::string name = ((prefix[0] == '_' ? "model" : "") + prefix).substr(0, kLongestName);
  std::string compiled;
  std::string listed;
  for (const OutputFile& file : sources) {
    const bool is_compiled = file.path.ends_with(".c");
    if (is_compiled) compiled += ' ' + file.path;
    listed += fmt::format("        <file category=\"{}\" name=\"{}\"/>\n",
                          is_compiled ? "sourceC" : "header", file.path);
  }
  return {
      text_file("CMakeLists.txt",
                fmt::format(fmt::runtime(kCMakeLists), arg("p", prefix), arg("sources", compiled),
                            arg("driver",
                                calls_npu ? " $<TARGET_NAME_IF_EXISTS:ethosu_core_driver>" : ""))),
      text_file("zephyr/module.yml", fmt::format(fmt::runtime(kZephyrModule), arg("p", prefix))),
      text_file(fmt::format("Tensorglass.{}.pdsc", name),
                fmt::format(fmt::runtime(kPackDescription), arg("name", name),
                            arg("conditions", calls_npu ? kDriverCondition : ""),
                            arg("condition", calls_npu ? " condition=\"Driver\"" : ""),
                            arg("files", listed)))};
}

}  // namespace tg::c
