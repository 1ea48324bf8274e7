#pragma once

#include "tensorglass/option_text.hpp"

// These functions read an option's value from text. Wrong text is bad input.
namespace tg::api {

/// Reads the text as the option's kind and its field's type say.
void read_value(const tensorglass::Option& option, tensorglass::Options& options,
                const std::string& text);

/// Reads "NAME=1x3x48x192". An input's second shape starts a second set of shapes, and so on.
void read_shape(tensorglass::Options& options, const std::string& text);
void read_stream(tensorglass::Options& options, const std::string& text);
void read_state(tensorglass::Options& options, const std::string& text);
void read_cores(tensorglass::Options& options, const std::string& text);
void read_npu_layer(tensorglass::Options& options, const std::string& text);
void read_split(tensorglass::Options& options, const std::string& text);
void read_engine(tensorglass::Options& options, const std::string& text);

}  // namespace tg::api
