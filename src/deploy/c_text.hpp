#pragma once

#include "base/file.hpp"
#include "compiler/deployment.hpp"
#include "data/samples/samples.hpp"

// The parts of a board's C files that all deployments write alike.
namespace tg::c {

/// A string literal, which is also safe within a comment.
std::string c_string(std::string_view text);

std::string upper_case(std::string text);

void add_array(std::string& source, std::string_view declaration, ByteSpan bytes);

/// For model.h: what each input and output is, and how many there are.
std::string port_macros(const FirmwareSources& sources);
/// For model.h: the tables of the inputs and outputs, and the self-test's data.
std::string port_declarations(const std::string& prefix);
/// For model.c: those tables.
std::string port_tables(const FirmwareSources& sources);
/// For model_self_test.c: that data, if there is a self-test.
std::string test_data(const FirmwareSources& sources);

/// How many layers compute in floats. Moving, comparing and converting them does not count, since
/// that gives the same bits everywhere.
int64_t count_float_arithmetic(const Graph& board);

OutputFile text_file(std::string name, std::string_view text);
/// The file's last line holds a hash of the others.
OutputFile sealed_file(std::string name, std::string_view source);
/// Whether such a file no longer matches its hash. Version 0.1.0 wrote none.
bool is_edited(std::string_view source);

}  // namespace tg::c
