"""The dashboard's addresses, for `path("treadle/", include("treadle.django.urls"))`."""

from django.urls import path

from treadle.django.views import dashboard

app_name = "treadle"
urlpatterns = [path("", dashboard, name="dashboard"), path("<path:page>", dashboard, name="page")]
