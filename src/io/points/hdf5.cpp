// Points in an HDF5 file are one dataset, of numbers or of records, or datasets named x, y and z.
// Those beside them that have a row for each point are further columns.

#include "io/hdf5.hpp"

#include "io/child_process.hpp"
#include "io/points/columns.hpp"
#include "io/points/readers.hpp"

#include <algorithm>

namespace lacuna::detail::points {
namespace {

using hdf5::check;
using hdf5::Handle;
using Extents = std::vector<std::uint64_t>;

constexpr int most_nesting = 16;
constexpr std::size_t most_objects = 10000;

bool is_plain_number(hid_t type) {
  const H5T_class_t kind = H5Tget_class(type);
  return (kind == H5T_FLOAT || kind == H5T_INTEGER) && H5Tget_size(type) <= 16;
}

struct Member {
  std::string name;
  bool is_group = false;
  bool has_numbers = false;
  bool has_records = false;
  Extents extents = {};
};

/// A table as one string, which can leave a child process: the values, then each column's place and
/// name, then this.
struct Packing {
  std::size_t rows = 1;
  std::size_t columns = 0;
  std::size_t value_bytes = 0;
};

struct Place {
  std::size_t bytes_each;
  std::size_t offset;
  std::size_t stride;
  std::size_t name_bytes;
};

template <class Value>
void append(std::string& bytes, const Value& value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

Table unpack(std::string packed) {
  Packing packing;
  packed.copy(reinterpret_cast<char*>(&packing), sizeof packing, packed.size() - sizeof packing);
  const Bytes bytes = keep(std::move(packed));
  Table table;
  table.rows = packing.rows;
  for (const char* at = bytes.get() + packing.value_bytes;
       table.columns.size() < packing.columns;) {
    const auto place = load<Place>(at);
    const std::string name(at + sizeof place, place.name_bytes);
    table.columns.push_back({name, {'f', place.bytes_each}, bytes, place.offset, place.stride});
    at += sizeof place + name.size();
  }
  return table;
}

class Hdf5Reader {
 public:
  explicit Hdf5Reader(const Source& source)
      : source_(source), file_(hdf5::open_to_read(source.path())) {}

  /// Returns the packed table. `place` says where a failure arose.
  std::string read(std::string& place) {
    place = source_.options().dataset.empty() ? find_points() : source_.options().dataset;
    while (place.size() > 1 && place.back() == '/') place.pop_back();
    const bool is_group = H5Iget_type(open(place)) == H5I_GROUP;
    const std::size_t slash = place.rfind('/') + 1;
    const std::string folder = is_group ? place + "/" : place.substr(0, slash);
    const std::vector<Member> members = members_of(folder);
    const auto first =
        is_group ? x_among(members)
                 : std::find_if(members.begin(), members.end(), [&](const Member& member) {
                     return member.name == place.substr(slash);
                   });
    if (first == members.end() || (!first->has_numbers && !first->has_records)) {
      source_.refuse("has no numbers at ", excerpt(place),
                     ", expected a dataset of points, or a group of x, y and z");
    }

    Extents points = first->extents;
    const bool is_array = !is_group && first->has_numbers;
    if (is_array) {
      const ArrayShape shape = shape_as_table(source_, points);
      if (points.size() > 1) points.erase(shape.is_transposed ? points.begin() : points.end() - 1);
    }
    for (const std::uint64_t extent : points) {
      source_.check_rows(extent);
      source_.check_rows(packing_.rows *= extent);
    }
    place = folder + first->name;
    if (first->has_records) add_records(open(place));
    if (is_array)
      add_numbers(open(place), names_of_block(folder, *first, members), width_of(*first, points),
                  false);
    for (const Member& member : members) {
      const std::uint64_t width = width_of(member, points);
      if ((!is_group && &member == &*first) || width == 0 ||
          packing_.columns + width > most_columns)
        continue;
      place = folder + member.name;
      std::vector<std::string> names = names_of_block(folder, member, members);
      for (std::size_t i = names.size(); i < width; ++i)
        names.push_back(width == 1 ? member.name : member.name + "_" + std::to_string(i));
      add_numbers(open(place), names, width, &member != &*first);
    }
    packing_.value_bytes = values_.size();
    append(places_, packing_);
    return std::move(values_ += places_);
  }

 private:
  /// One name at a time, so that no link on the way can lead to another file.
  [[nodiscard]] Handle open(const std::string& path) const {
    if (std::count(path.begin(), path.end(), '/') > 2 * most_nesting)
      throw hdf5::Failure("its path is too deep");
    if (path.empty()) return Handle(H5Oopen(file_, "/", H5P_DEFAULT));
    if (path.back() == '/') return open(path.substr(0, path.size() - 1));
    const std::size_t slash = path.rfind('/') + 1;
    return hdf5::open_member(open(path.substr(0, slash)), path.substr(slash));
  }

  std::vector<Member> members_of(const std::string& folder) {
    const Handle group = open(folder);
    std::vector<Member> members;
    for (const std::string& name : hdf5::members(group)) {
      if (++objects_ > most_objects)
        source_.refuse("has more than ", most_objects,
                       " objects to search; name one with --dataset");
      H5L_info_t link;
      check(H5Lget_info(group, name.c_str(), &link, H5P_DEFAULT));
      if (link.type != H5L_TYPE_HARD) continue;
      const Handle object = hdf5::open_member(group, name);
      Member& member = members.emplace_back(Member{name, H5Iget_type(object) == H5I_GROUP});
      if (H5Iget_type(object) != H5I_DATASET) continue;
      const Handle type(H5Dget_type(object));
      const std::vector<hsize_t> extents = hdf5::extents_of(Handle(H5Dget_space(object)));
      member.extents.assign(extents.begin(), extents.end());
      if (extents.size() == 3 && extents.front() == 1) member.extents.erase(member.extents.begin());
      member.has_numbers = !extents.empty() && is_plain_number(type);
      member.has_records = !extents.empty() && H5Tget_class(type) == H5T_COMPOUND;
    }
    std::sort(members.begin(), members.end(),
              [](const Member& a, const Member& b) { return a.name < b.name; });
    return members;
  }

  /// The end, unless y and z are there too.
  static std::vector<Member>::const_iterator x_among(const std::vector<Member>& members) {
    std::vector<std::string> names;
    names.reserve(members.size());
    for (const Member& member : members) names.push_back(member.has_numbers ? member.name : "");
    const auto x = matching_columns(names, "x");
    const bool has_all = !x.empty() && !matching_columns(names, "y").empty() &&
                         !matching_columns(names, "z").empty();
    return has_all ? members.begin() + x.front() : members.end();
  }

  void collect(const std::string& folder, int depth, std::vector<std::string>& places) {
    const std::vector<Member> members = members_of(folder);
    if (x_among(members) != members.end()) return places.push_back(folder);
    for (const Member& member : members) {
      const Extents& extents = member.extents;
      const bool is_an_index = starts_with(member.name, "_i_");  // of PyTables and pandas
      if (member.is_group && depth < most_nesting && !is_an_index)
        collect(folder + member.name + "/", depth + 1, places);
      const bool is_wide = (extents.size() == 2 || extents.size() == 3) &&
                           (source_.options().transpose ? extents.front() : extents.back()) >= 3;
      if (member.has_records || (member.has_numbers && is_wide))
        places.push_back(folder + member.name);
    }
  }

  std::string find_points() {
    std::vector<std::string> places;
    collect("/", 0, places);
    objects_ = 0;
    std::vector<std::string> named;
    std::string list;
    for (const std::string& place : places) {
      const std::string name = " " + lower_case(place.substr(place.rfind('/') + 1)) + " ";
      constexpr std::string_view usual =
          " points xyz coords coordinates positions pos vertices data ";
      if (place.back() == '/' || usual.find(name) != std::string_view::npos) named.push_back(place);
      if (list.size() < 400) list += (list.empty() ? "" : ", ") + excerpt(place);
    }
    if (places.size() == 1) return places.front();
    if (named.size() == 1) return named.front();
    if (places.empty())
      source_.refuse("has no dataset of [points, 3 or more values], and none named x, y and z");
    source_.refuse("has ", places.size(),
                   " datasets that could be the points; name one with --dataset: ", list);
  }

  /// The values that a dataset has for each point, or 0 if it is about something else.
  [[nodiscard]] std::uint64_t width_of(const Member& member, const Extents& points) const {
    const Extents& own = member.extents;
    if (!member.has_numbers) return 0;
    if (own == points) return 1;
    const bool is_transposed = source_.options().transpose;
    const bool fits =
        own.size() == points.size() + 1 &&
        std::equal(points.begin(), points.end(), own.begin() + (is_transposed ? 1 : 0));
    const std::uint64_t width = is_transposed ? own.front() : own.back();
    return fits && width <= most_columns ? width : 0;
  }

  /// pandas keeps the names of the columns of block0_values in block0_items.
  [[nodiscard]] std::vector<std::string> names_of_block(const std::string& folder,
                                                        const Member& block,
                                                        const std::vector<Member>& members) const {
    if (!starts_with(block.name, "block") || !has_extension(block.name, "_values")) return {};
    const std::string items = block.name.substr(0, block.name.rfind('_')) + "_items";
    const auto is_items = [&](const Member& member) { return member.name == items; };
    if (std::none_of(members.begin(), members.end(), is_items)) return {};
    return hdf5::read_texts(open(folder + items), most_columns, source_.size());
  }

  /// Returns where they start. Values that were never written are the dataset's fill value.
  std::size_t read_values(hid_t dataset, hid_t type, std::size_t bytes_each,
                          bool may_be_unwritten) {
    const std::size_t start = values_.size();
    const std::size_t bytes = packing_.rows * bytes_each;
    const bool has_room = static_cast<double>(start + bytes) <=
                          hdf5::most_compression * static_cast<double>(source_.size());
    unread_bytes_ -= hdf5::check_stored(dataset, unread_bytes_, may_be_unwritten && has_room);
    values_.resize(start + (bytes + 7) / 8 * 8);
    if (bytes > 0) check(H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, &values_[start]));
    return start;
  }

  void add_column(const std::string& name, std::size_t bytes, std::size_t offset,
                  std::size_t stride) {
    append(places_, Place{bytes, offset, stride, name.size()});
    places_ += name;
    ++packing_.columns;
  }

  void add_numbers(hid_t dataset, std::vector<std::string> names, std::size_t width,
                   bool may_be_unwritten) {
    if (width == 0) return;
    names.resize(width);
    const Handle stored(H5Dget_type(dataset));
    const bool fits_float = H5Tget_size(stored) <= (H5Tget_class(stored) == H5T_FLOAT ? 4U : 2U);
    const std::size_t bytes = fits_float ? sizeof(float) : sizeof(double);
    const std::size_t start =
        read_values(dataset, fits_float ? H5T_NATIVE_FLOAT : H5T_NATIVE_DOUBLE, width * bytes,
                    may_be_unwritten);
    const bool is_transposed = source_.options().transpose;
    for (std::size_t i = 0; i < width; ++i) {
      add_column(names[i], bytes, start + i * bytes * (is_transposed ? packing_.rows : 1),
                 bytes * (is_transposed ? 1 : width));
    }
  }

  /// HDF5 matches members by name, and converts just those that are asked for.
  void add_records(hid_t dataset) {
    const Handle stored(H5Dget_type(dataset));
    std::vector<std::string> names;
    for (int i = 0; i < check(H5Tget_nmembers(stored)); ++i) {
      if (!is_plain_number(Handle(H5Tget_member_type(stored, i)))) continue;
      const std::unique_ptr<char, herr_t (*)(void*)> name(H5Tget_member_name(stored, i),
                                                          H5free_memory);
      if (name) names.emplace_back(name.get());
      source_.check_columns(names.size());
    }
    if (names.empty()) return;
    const std::size_t stride = names.size() * sizeof(double);
    const Handle wanted(H5Tcreate(H5T_COMPOUND, stride));
    for (std::size_t i = 0; i < names.size(); ++i)
      check(H5Tinsert(wanted, names[i].c_str(), i * sizeof(double), H5T_NATIVE_DOUBLE));
    const std::size_t start = read_values(dataset, wanted, stride, false);
    for (std::size_t i = 0; i < names.size(); ++i)
      add_column(names[i], sizeof(double), start + i * sizeof(double), stride);
  }

  const Source& source_;
  Handle file_;
  std::uint64_t unread_bytes_ = source_.size();
  std::string values_;
  std::string places_;
  Packing packing_;
  std::size_t objects_ = 0;
};

}  // namespace

Table read_hdf5(Source& source) {
  std::optional<std::string> packed = run_isolated(source.size(), [&] {
    std::string place = "/";
    try {
      const hdf5::Session session;
      return Hdf5Reader(source).read(place);
    } catch (const hdf5::Failure& failure) {
      source.refuse("cannot be read as HDF5 at ", excerpt(place), ": ", printable(failure.what()));
    }
  });
  if (!packed) source.refuse(hdf5::crash_report);
  return unpack(std::move(*packed));
}

}  // namespace lacuna::detail::points
