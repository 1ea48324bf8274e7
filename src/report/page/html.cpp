#include "report/page/deployment.hpp"
#include "report/table.hpp"

namespace tg::report::page {
namespace {

// kStyle and kScript: the files in assets/, joined by layer.cmake.
#include "page_assets.inc"

/// Escapes "<", so that no name can end the element that holds the document, or open a comment in
/// it.
std::string without_markup(std::string_view json) {
  std::string text;
  for (const char c : json) c == '<' ? text += "\\u003c" : text += c;
  return text;
}

/// Gives the answers for viewers that run no scripts, such as a mail program's preview.
std::string plain_answers(const FirstScreen& screen) {
  std::string html = "<p>The charts need JavaScript.</p><dl>";
  const auto add = [&](std::string_view term, std::string_view text) {
    html += "<dt>" + xml_text(term) + "</dt><dd>" + xml_text(text) + "</dd>";
  };
  for (const Answer& answer : screen.answers) {
    const std::string basis = answer.basis.empty() ? "" : " (" + std::string(answer.basis) + ")";
    add(answer.question, answer.headline + basis + ". " + answer.detail);
  }
  for (const NextStep& step : screen.steps) add(step.what, step.all_advice());
  return html + "</dl>";
}

}  // namespace

std::string html_page(const std::string& title, const FirstScreen& screen, std::string_view json) {
  std::string html = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,">
)";
  html += "<title>" + xml_text(title) + "</title>\n<style>\n" + kStyle + "</style>\n<body>\n";
  html += "<noscript><h1>" + xml_text(title) + "</h1>" + plain_answers(screen) + "</noscript>\n";
  html += R"(<script type="application/json" id="report">)" + without_markup(json) + "</script>\n";
  return html + "<script>\n" + kScript + "</script>\n</html>\n";
}

}  // namespace tg::report::page
