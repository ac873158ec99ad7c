// The table of operations. Files are read by it, and it drives the tests and the manual's list.

#include "graph/op.hpp"

// clang-format off
#define LACUNA_EACH_OP(X) \
  X(InputOp)              \
  X(ConstantOp)           \
  X(ScatterDenseOp)       \
  X(RearrangeDenseOp)     \
  X(ConvolveOp)           \
  X(CellConvolveOp)       \
  X(PadOp)                \
  X(ActivateOp)           \
  X(ScaleOp)              \
  X(ElementaryOp)         \
  X(CombineOp)            \
  X(CombineNumberOp)      \
  X(WhereOp)              \
  X(SumChannelsOp)        \
  X(SoftmaxOp)            \
  X(ConvertOp)            \
  X(DetachOp)             \
  X(DropoutOp)            \
  X(ChannelRangeOp)       \
  X(StackChannelsOp)      \
  X(NormalizeOp)          \
  X(CrossEntropyOp)       \
  X(TotalOp)              \
  X(DotOp)                \
  X(SpreadOp)             \
  X(ScaleByOp)            \
  X(RemapOp)              \
  X(RemapMaxOp)           \
  X(WithCoordsOp)         \
  X(AlignOp)              \
  X(RowListOp)            \
  X(OutputCoordsOp)       \
  X(WindowCoordsOp)       \
  X(PaddedCoordsOp)       \
  X(JoinCoordsOp)         \
  X(BalancedCoordsOp)     \
  X(WindowMapOp)          \
  X(SampleMapOp)          \
  X(UpsamplingMapOp)      \
  X(ParentMapOp)          \
  X(ReindexMapOp)         \
  X(CropMapOp)            \
  X(RemappingMapOp)       \
  X(PruneMapOp)           \
  X(TopKMapOp)            \
  X(TransposeMapOp)       \
  X(PointCloudOp)         \
  X(ToVoxelsOp)           \
  X(ToPointsOp)
// clang-format on

namespace lacuna::detail {

#define DECLARE_ROW(O) \
  struct O;            \
  LACUNA_DECLARE_OP(O)
LACUNA_EACH_OP(DECLARE_ROW)

const std::vector<const OpType*>& op_table() {
#define LIST_ROW(O) &type_of<O>(),
  static const std::vector<const OpType*> table = {LACUNA_EACH_OP(LIST_ROW)};
  return table;
}

}  // namespace lacuna::detail
