#pragma once

#include "compiler/compile.hpp"

namespace tg::api {

/// As compiler::compile(), within the layouts, banks and headroom of the contract at `path`. A plan
/// that keeps them anyway stays as it is. What cannot be kept is a Fault.
compiler::Compiled compile_to_contract(const Graph& model, const Target& target,
                                       compiler::Options options, compiler::ConstantPool& constants,
                                       const std::string& path, std::vector<std::string>& warnings);

}  // namespace tg::api
