BasedOnStyle: LLVM
ColumnLimit: 120
ForEachMacros: [WS_FOR_EACH]
