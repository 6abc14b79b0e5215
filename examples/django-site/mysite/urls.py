from accounts.views import sign_up
from django.contrib.auth.views import LoginView
from django.urls import include, path

urlpatterns = [
    path("", sign_up),
    path("login/", LoginView.as_view(template_name="form.html", extra_context={"title": "Log in"}), name="login"),
    path("treadle/", include("treadle.django.urls")),
]
