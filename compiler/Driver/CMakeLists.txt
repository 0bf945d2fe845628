attnc_library(AttncDriver Kernel.cpp Pipelines.cpp USES AttncFrontend AttncTarget AttncTransforms)
