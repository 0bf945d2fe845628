attnc_library(AttncFrontend Builtins.cpp Calls.cpp Emitter.cpp Expressions.cpp FunctionBuiltins.cpp KernelBuilder.cpp Lexer.cpp
              Library.cpp Loops.cpp MathBuiltins.cpp Object.cpp Operators.cpp Parser.cpp Program.cpp References.cpp Source.cpp
              Statements.cpp TileBuiltins.cpp USES AttncAnalysis)
set_source_files_properties(Library.cpp PROPERTIES COMPILE_OPTIONS
                            "--embed-dir=${PROJECT_SOURCE_DIR};-Wno-c23-extensions")
