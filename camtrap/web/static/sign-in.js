// A browser does not send the part of a token that follows "#", so resend it percent-encoded.
if (location.search.includes("token=") && location.href.includes("#")) {
  location.replace(location.href.replaceAll("#", "%23"));
}
