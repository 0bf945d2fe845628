attnc_library(AttncTarget Json.cpp Ptx.cpp Ptxas.cpp USES AttncConversion nlohmann_json::nlohmann_json)
