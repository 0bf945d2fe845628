//===- Json.cpp - Attributes as JSON --------------------------------------===//

#include "compiler/Target/Json.h"

#include <nlohmann/json.hpp>

using namespace attnc;
using Json = nlohmann::json;

static Json convert(Attribute attribute) {
  if (auto dictionary = dyn_cast<DictionaryAttr>(attribute)) {
    Json object = Json::object();
    for (NamedAttribute field : dictionary)
      object[field.getName().str()] = convert(field.getValue());
    return object;
  }
  if (auto array = dyn_cast<ArrayAttr>(attribute)) {
    Json list = Json::array();
    for (Attribute element : array)
      list.push_back(convert(element));
    return list;
  }
  if (auto text = dyn_cast<StringAttr>(attribute))
    return text.str();
  if (auto flag = dyn_cast<BoolAttr>(attribute))
    return flag.getValue();
  if (auto number = dyn_cast<IntegerAttr>(attribute))
    return number.getValue().getSExtValue();
  return nullptr;
}

std::string attnc::toJson(Attribute attribute) {
  return convert(attribute).dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}
