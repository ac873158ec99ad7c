// Grids come from OpenVDB's registry, and are read, written and destroyed through their base class.
// So the compiled library does that work, and this file instantiates only what walks over nodes.

#include "io/vdb/library.hpp"

#include <openvdb/openvdb.h>

namespace lacuna::detail::vdb {
namespace {

Value widened(double scalar) { return {scalar, 0, 0}; }

template <class Real>
Value widened(const openvdb::math::Vec3<Real>& vector) {
  return {vector[0], vector[1], vector[2]};
}

template <class Stored>
Stored narrowed(const Value& value) {
  if constexpr (std::is_floating_point_v<Stored>) {
    return static_cast<Stored>(value[0]);
  } else {
    return Stored(value.data());
  }
}

template <class Action>
void with_root(openvdb::GridBase& grid, ValueType type, const Action& action) {
  openvdb::TreeBase& tree = grid.baseTree();
  if (type.channels == 1) {
    if (type.is_double) return action(static_cast<openvdb::DoubleTree&>(tree).root());
    return action(static_cast<openvdb::FloatTree&>(tree).root());
  }
  if (type.is_double) return action(static_cast<openvdb::Vec3DTree&>(tree).root());
  action(static_cast<openvdb::Vec3STree&>(tree).root());
}

template <class Node>
void list_tiles(const Node& node, const Value& background, const TileSink& take) {
  for (auto slot = node.cbeginValueAll(); slot; ++slot) {
    const Value value = widened(*slot);
    if (!slot.isValueOn() && value == background) continue;
    const openvdb::Coord origin = slot.getCoord();
    take({{origin[0], origin[1], origin[2]}, Node::LEVEL, value, slot.isValueOn()});
  }
  if constexpr (Node::LEVEL > 0) {
    for (auto child = node.cbeginChildOn(); child; ++child) list_tiles(*child, background, take);
  }
}

/// OpenVDB's matrices multiply a row from the right.
VdbTransform transform_in(const openvdb::GridBase& grid) {
  const openvdb::Mat4d matrix = grid.transform().baseMap()->getAffineMap()->getMat4();
  VdbTransform transform;
  for (int i = 0; i < 3; ++i) {
    for (int axis = 0; axis < 3; ++axis) transform.axes[axis][i] = matrix(axis, i);
    transform.origin[i] = matrix(3, i);
  }
  return transform;
}

openvdb::math::Transform::Ptr make_transform(const VdbTransform& given) {
  openvdb::Mat4d matrix = openvdb::Mat4d::identity();
  for (int axis = 0; axis < 3; ++axis) {
    for (int i = 0; i < 3; ++i) matrix(axis, i) = given.axes[axis][i];
  }
  auto transform = openvdb::math::Transform::createLinearTransform(matrix);
  // With the origin in the matrix, OpenVDB would round the voxel's edges, each in its own way.
  if (given.origin != Value{}) transform->postTranslate(openvdb::Vec3d(given.origin.data()));
  return transform;
}

openvdb::GridBase::Ptr make_grid(const GridSource& source) {
  const GridHeader& header = source.header;
  auto grid = openvdb::GridBase::createGrid(tree_name(header.type));
  for (const auto& [key, text] : header.metadata)
    grid->insertMeta(key, openvdb::StringMetadata(text));
  grid->setName(source.name);
  grid->setTransform(make_transform(header.transform));
  with_root(*grid, header.type, [&](auto& root) {
    using Stored = typename std::remove_reference_t<decltype(root)>::ValueType;
    root.setBackground(narrowed<Stored>(header.background), false);
    source.give_tiles([&](const Tile& tile) {
      const auto index = [&](int axis) { return static_cast<openvdb::Int32>(tile.origin[axis]); };
      root.addTile(tile.level, {index(0), index(1), index(2)}, narrowed<Stored>(tile.value),
                   tile.is_active);
    });
  });
  return grid;
}

/// io::File does not notice a failed write, and io::Stream leaves out the offsets of the grids.
struct SeekableArchive : openvdb::io::Archive {
  void write_to(std::ostream& stream, const openvdb::GridCPtrVec& grids) const {
    write(stream, grids, /*seekable=*/true);
  }
};

}  // namespace

GridHeader read_grid(std::istream& stream, std::uint32_t version, const GridLayout& layout,
                     const std::function<void(const Tile&, const Value& background)>& take) try {
  openvdb::initialize();
  openvdb::io::setVersion(stream, {OPENVDB_LIBRARY_MAJOR_VERSION_NUMBER, 0}, version);
  openvdb::io::setDataCompression(stream, layout.compression);
  const auto grid = openvdb::GridBase::createGrid(tree_name(layout.type));
  grid->setSaveFloatAsHalf(layout.is_half);
  grid->readTransform(stream.seekg(layout.transform_at));
  grid->readTopology(stream.seekg(layout.tree_at));
  grid->readBuffers(stream);
  if (!stream) throw Failure("a read from it failed");

  GridHeader header{layout.type, transform_in(*grid), {}, layout.metadata};
  with_root(*grid, layout.type, [&](const auto& root) {
    header.background = widened(root.background());
    list_tiles(root, header.background, [&](const Tile& tile) { take(tile, header.background); });
  });
  return header;
} catch (const openvdb::Exception& error) {
  throw Failure(std::string("it is damaged: OpenVDB reports ") + error.what());
}

void write_grids(std::ostream& stream, const std::vector<GridSource>& sources) try {
  openvdb::initialize();
  openvdb::GridCPtrVec grids;
  grids.reserve(sources.size());
  for (const GridSource& source : sources) grids.push_back(make_grid(source));
  SeekableArchive().write_to(stream, grids);
} catch (const openvdb::Exception& error) {
  throw Failure(std::string("OpenVDB reports ") + error.what());
}

}  // namespace lacuna::detail::vdb
