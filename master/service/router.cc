#include "master/service/router.h"

namespace drover::service {

absl::Status Router::CheckComplete() const {
  const google::protobuf::ServiceDescriptor& api = *v1::Done::descriptor()->file()->service(0);
  for (int i = 0; i < api.method_count(); ++i) {
    const google::protobuf::MethodDescriptor& method = *api.method(i);
    const std::string name(method.name());
    const bool handled = name == "Attach" || submitting_.contains(method.input_type()) ||
                         (name == "UploadContext" && upload_) ||
                         unary_.contains(method.input_type()) ||
                         streaming_.contains(method.input_type());
    if (!handled)
      return absl::InternalError("no service has added a method for " + name + " to the router");
    if (authz::FindRule(name) == nullptr)
      return absl::InternalError(name + " has no rule in master/authz/rules.cc");
  }
  return absl::OkStatus();
}

}  // namespace drover::service
