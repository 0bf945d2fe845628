//===- Manifest.cpp - What an artifact says about itself ------------------===//

#include "Manifest.h"

#include "Fields.h"

#include <zlib.h>

using namespace attnc::runtime;
using Json = nlohmann::json;

namespace {
constexpr int kVersion = 1;
constexpr std::string_view kMarker = "// attnc manifest";
constexpr std::string_view kChecksum = "\n// attnc crc32 ";
constexpr std::string_view kLastLine = "// attnc end";

std::string extractJson(std::string_view ptx) {
  if (ptx.starts_with("\xEF\xBB\xBF"))
    ptx.remove_prefix(3);
  if (!ptx.starts_with(kMarker))
    fail(ATTNC_ERROR_ARTIFACT, "this is not an attnc artifact: it does not start with '", kMarker, "'");
  if (ptx.rfind(kLastLine) == std::string_view::npos)
    fail(ATTNC_ERROR_ARTIFACT, "the artifact is truncated: it does not end with '", kLastLine, "'");
  std::istringstream lines{std::string(ptx)};
  std::string line;
  std::string json;
  std::getline(lines, line);
  while (std::getline(lines, line) && line.starts_with("//"))
    json += line.substr(2) + "\n";
  return json;
}

/// An artifact need not have a checksum.
void checkUnchanged(std::string_view ptx) {
  size_t line = ptx.rfind(kChecksum);
  if (line == std::string_view::npos)
    return;
  auto squeeze = [](std::string_view part) {
    std::string text(part);
    std::erase_if(text, [](char byte) { return static_cast<unsigned char>(byte) <= ' '; });
    return text;
  };
  size_t start = ptx.find(kMarker);
  std::string text = squeeze(ptx.substr(start, line - start));
  std::string sum = std::to_string(crc32_z(0, reinterpret_cast<const Bytef *>(text.data()), text.size()));
  if (!squeeze(ptx.substr(line + kChecksum.size())).starts_with(sum + squeeze(kLastLine)))
    fail(ATTNC_ERROR_ARTIFACT,
         "the artifact has been edited or damaged; compile it again, or to keep an edit, delete its line '",
         kChecksum.substr(1), "...'");
}

Slot readSlot(const Json &json, const Signature &signature) {
  using enum Slot::Kind;
  static const std::map<std::string, Slot::Kind> kKinds = {
      {"address", Address},      {"stride", Stride},           {"integer", Integer},    {"real", Real},
      {"tensor_map", TensorMap}, {"describable", Describable}, {"workspace", Workspace}};
  auto require = [&](bool condition) {
    if (!condition)
      fail(ATTNC_ERROR_ARTIFACT, "the manifest holds a parameter that does not fit the kernel: ", json.dump());
  };
  auto kind = kKinds.find(readText(json, "kind"));
  require(kind != kKinds.end());
  Slot slot{kind->second};
  if (slot.kind == Integer || slot.kind == Workspace) {
    slot.value = Expression(json.at("value"));
    return slot;
  }
  size_t count = signature.parameters.size() + signature.scratch.size();
  while (slot.argument < count && signature.at(slot.argument).name != readText(json, "argument"))
    ++slot.argument;
  require(slot.argument < count);
  const Parameter &parameter = signature.at(slot.argument);
  require(parameter.isTensor == (slot.kind != Real));
  size_t rank = parameter.shape.size();
  if (slot.kind == Stride) {
    slot.axis = readCount(json, "axis");
    require(slot.axis < rank);
  } else if (slot.kind == TensorMap) {
    slot.map = {readCount(json, "row_axis"), readCount(json, "rows"), readCount(json, "columns"),
                readCount(json, "swizzle"), readFlag(json, "limited")};
    require(rank >= 2 && slot.map.rowAxis < rank - 1 && rank <= 5);
    require(slot.map.swizzle == 0 || slot.map.swizzle == 32 || slot.map.swizzle == 64 || slot.map.swizzle == 128);
  }
  return slot;
}
} // namespace

Manifest::Manifest(std::string_view ptx) : json(extractJson(ptx)) {
  try {
    Json root = Json::parse(json);
    if (root.at("version") != kVersion)
      fail(ATTNC_ERROR_ARTIFACT, "the artifact has format version ", root["version"],
           ", but this runtime reads version ", kVersion);
    checkUnchanged(ptx);
    arch = readText(root, "arch");
    fingerprint = readText(root, "fingerprint");
    signature = Signature(root);
    counters = readCount(root, "counters");
    for (const Json &entry : readList(root, "entries")) {
      entries.push_back({readText(entry, "name"), readCount(entry, "threads"), readCount(entry, "shared_bytes"),
                         Expression(entry.at("items")), readFlag(entry, "persistent", true),
                         readFlag(entry, "dependent", false),
                         entry.contains("cluster") ? readCount(entry, "cluster") : 1});
      if (entries.back().cluster == 0)
        fail(ATTNC_ERROR_ARTIFACT, "the artifact's manifest is damaged: a cluster has no blocks");
      for (const Json &slot : readList(entry, "parameters"))
        entries.back().slots.push_back(readSlot(slot, signature));
    }
  } catch (const Error &) {
    throw;
  } catch (const std::exception &error) {
    fail(ATTNC_ERROR_ARTIFACT, "the artifact's manifest is damaged: ", error.what());
  }
}
