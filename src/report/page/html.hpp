#pragma once

#include "profile/answers.hpp"

namespace tg::report::page {

using profile::Answer;
using profile::FirstScreen;
using profile::NextStep;

/// Gives a page that needs no other file, and that shows the document `json`.
std::string html_page(const std::string& title, const FirstScreen& screen, std::string_view json);

}  // namespace tg::report::page
